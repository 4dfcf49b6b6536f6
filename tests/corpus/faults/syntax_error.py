"""Fails as it is imported.

expect: import-error
says: SyntaxError
"""

compile("this is not Python at all", "kernel.py", "exec")
