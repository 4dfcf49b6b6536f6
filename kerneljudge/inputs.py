"""Public: seeded tensors from a short spec. docs/inputs.md describes it."""

from kerneljudge.problem.inputs import make_tensors

__all__ = ["make_tensors"]
