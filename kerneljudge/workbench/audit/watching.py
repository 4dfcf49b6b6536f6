"""A copy of a problem that alters its inputs and remembers what its checker was given."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from kerneljudge.problem.cases import Case
from kerneljudge.problem.checking.tolerance import NUMERIC_DTYPES
from kerneljudge.problem.interface import Problem
from kerneljudge.problem.seeds import InputSeed
from kerneljudge.wire.inputs import pack
from kerneljudge.wire.outputs import MAX_DEPTH

Snapshot = dict[str, Any]  # each tensor and scalar of a nested value, by its path


class AlteredProblem(Problem):
    """Alters the input in `generate`, so that whoever makes it again gets the altered one."""

    def __init__(self, original: Problem, alter: Callable[[Any], Any] | None = None) -> None:
        self._original, self._alter = original, alter
        self.names, self.record_classes = original.names, original.record_classes
        self.has_reference, self.has_accepted = original.has_reference, original.has_accepted
        self.allows_nan, self.seed_bits = original.allows_nan, original.seed_bits

    def generate(self, case: Case, input_seed: InputSeed) -> Any:
        data = self._original.generate(case, input_seed)
        return self._alter(data) if self._alter else data

    def validate(self, case: Case) -> None:
        self._original.validate(case)

    def check(self, data: Any, output: Any, *, briefly: bool = False) -> tuple[bool, str]:
        return self._original.check(data, output, briefly=briefly)

    def answer(self, data: Any) -> Any:
        return self._original.answer(data)

    def flops(self, case: Case) -> float | None:
        return self._original.flops(case)

    def declared(self, name: str, default: object) -> object:
        return self._original.declared(name, default)

    def synchronize(self) -> None:
        self._original.synchronize()


class WatchedProblem(AlteredProblem):
    """For one call. Only the first check is of the submission's output; later ones assign blame."""

    def __init__(self, original: Problem, alter: Callable[[Any], Any] | None = None) -> None:
        super().__init__(original, alter)
        self.input: Snapshot = {}
        self.output: Snapshot = {}

    def check(self, data: Any, output: Any, *, briefly: bool = False) -> tuple[bool, str]:
        if not self.input:
            packed = pack(data)
            self.input = snapshot([packed.skeleton, packed.tensors])
            self.output = snapshot(output)
        return super().check(data, output, briefly=briefly)


def snapshot(value: Any) -> Snapshot:
    """Copied, since a checker may overwrite what it is given."""
    return dict(_leaves("output", value, 0))


def first_difference(first: Snapshot, second: Snapshot) -> str:
    """Empty if the two agree bit for bit."""
    if first.keys() != second.keys():
        return "the outputs differ in structure"
    for path, one in first.items():
        if difference := describe_difference(one, second[path]):
            return f"{path} {difference}"
    return ""


def describe_difference(one: Any, other: Any) -> str:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)):
        # Unlike ==, repr tells 0.0 from -0.0 and finds NaN equal to itself.
        return "" if repr(one) == repr(other) else "differs"
    if (one.dtype, one.shape, one.device) != (other.dtype, other.shape, other.device):
        return "differs in dtype, shape or device"
    if not one.numel():
        return ""
    unequal = one.flatten().view(torch.uint8) != other.flatten().view(torch.uint8)
    count = int(unequal.view(-1, one.itemsize).any(dim=1).sum())
    return f"differs in {count} of {one.numel()} values" if count else ""


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        tensor = value.detach()
        if tensor.dtype not in NUMERIC_DTYPES and tensor.itemsize == 1:
            tensor = tensor.view(torch.uint8)  # torch can't copy every packed type
        yield path, tensor.clone(memory_format=torch.contiguous_format)
        return
    if isinstance(value, tuple | list):
        members: Any = dict(enumerate(value))
    else:
        members = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    if not members or depth > MAX_DEPTH:
        yield path, value
        return
    for key, member in members.items():
        yield from _leaves(f"{path}[{key!r}]", member, depth + 1)
