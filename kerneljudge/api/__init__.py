"""The public Python interface, which `import kerneljudge` gives. docs/python.md describes it."""
