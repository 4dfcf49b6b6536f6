"""Loads a problem's reference.py into the judge, and calls it."""

import contextlib
import dataclasses
import importlib
import inspect
import math
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from kerneljudge.faults import SHARING_ADVICE, MachineFault, ProblemFault
from kerneljudge.problem.cases import Case
from kerneljudge.problem.comparison import brief
from kerneljudge.problem.helpers import set_seed
from kerneljudge.problem.seeds import DEFAULT_SEED_BITS, Draw

_SEED_BITS = range(8, 64)
_POISON = 0x55
_ALLOCATORS = {
    *(torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted),
    *(torch.Tensor.new_empty, torch.Tensor.new_empty_strided),
}
_NO_GPU = ("not compiled with CUDA", "no NVIDIA driver", "No CUDA GPUs", "without ATen_cuda")
_GPU_REFUSED = ("busy or unavailable", "CUDA driver initialization failed", "driver on your system")
_OWN_FRAMES = (str(Path(__file__).parent / "reference.py"), "<frozen ", importlib.__file__)


def is_out_of_memory(error: BaseException) -> bool:
    """Torch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "DefaultCPUAllocator: can't allocate" in str(error)
    )


class ProblemRaised(Exception):
    """The problem's code raised. Whose fault that is depends on what it was given."""

    def __init__(self, error: BaseException, folder: Path) -> None:
        retrying = isinstance(error.__context__, ProblemRaised)
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [at for at in trace.stack if not at.filename.startswith(_OWN_FRAMES)]
        self.text = "".join(trace.format(chain=not retrying)).replace(f"{folder}/", "").rstrip()
        traceback.clear_frames(error.__traceback__)  # they may hold most of the GPU's memory
        self.is_assertion = isinstance(error, AssertionError)
        self.summary = f"{type(error).__name__}: {error}"
        self.out_of_memory = is_out_of_memory(error)
        # Not for the CPU allocator: it keeps no cache, and a wild output may have set the size.
        self.trimming_may_help = isinstance(error, MemoryError | torch.OutOfMemoryError)
        super().__init__(self.summary)

    def as_fault(self, action: str) -> ProblemFault | MachineFault:
        if any(sign in self.summary for sign in _NO_GPU):
            return MachineFault("device", "this problem needs an NVIDIA GPU, and torch finds none")
        if any(sign in self.summary for sign in _GPU_REFUSED):
            return MachineFault(
                "sharing", f"the GPU refused a context: {self.summary}\n{SHARING_ADVICE}"
            )
        if self.out_of_memory:
            return MachineFault("device", f"{action} ran out of memory:\n{self.text}")
        return ProblemFault("broken-problem", f"{action} failed:\n{self.text}")


class _PoisonedAllocations(torch.overrides.TorchFunctionMode):
    """An empty tensor in an input would show the worker the judge's old memory, answers and all."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _ALLOCATORS and result.layout == torch.strided and not result.is_meta:
            result.untyped_storage().fill_(_POISON)
        return result


class Problem:
    def __init__(self, module: ModuleType, folder: Path, names: set[str], timeout: float) -> None:
        self._module, self._folder, self._timeout = module, folder, timeout
        for name in ("generate_input", "check_implementation"):
            if not callable(getattr(module, name, None)):
                raise ProblemFault(
                    "unsupported",
                    f"reference.py defines no {name}. A problem needs generate_input(**case) and "
                    "check_implementation(data, output), and its submissions custom_kernel(data).",
                )
        self._signature = inspect.signature(module.generate_input)
        self.has_accepted = False
        self.has_answers = callable(getattr(module, "ref_kernel", None))
        self.allows_nan = bool(getattr(module, "ALLOW_NAN", False))
        self.seed_bits = getattr(module, "SEED_BITS", DEFAULT_SEED_BITS)
        if type(self.seed_bits) is not int or self.seed_bits not in _SEED_BITS:
            raise ProblemFault("broken-problem", "SEED_BITS must be a whole number from 8 to 63")
        self.record_classes = {
            value.__name__: value
            for own in _modules_of(names).values()
            if own
            for value in vars(own).values()
            if isinstance(value, type)
            and (dataclasses.is_dataclass(value) or hasattr(value, "_fields"))
        }

    def declared(self, name: str, default: object) -> object:
        """The value of an optional name in reference.py."""
        return getattr(self._module, name, default)

    def validate(self, case: Case) -> None:
        try:
            self._signature.bind_partial(**case.args)  # names an unknown key before a missing one
            self._signature.bind(**case.args)
        except TypeError as error:
            keys = ", ".join(self._signature.parameters)
            raise ProblemFault(
                "bad-cases", f"{case.origin}: generate_input {error}; its keys are {keys}"
            ) from None

    def generate(self, case: Case, draw: Draw) -> Any:
        arguments = dict(case.args)
        if draw.argument is not None and "seed" in (*arguments, *self._signature.parameters):
            arguments["seed"] = draw.argument
        set_seed(draw.shared)
        with _guarded(self._folder, self._timeout), _PoisonedAllocations():
            return self._module.generate_input(**arguments)

    def check(self, data: Any, output: Any, *, briefly: bool = False) -> tuple[bool, str]:
        """`briefly` is for an output that is meant to be wrong, where only the verdict matters."""
        checker = self._module.check_implementation
        try:
            with _guarded(self._folder, self._timeout):
                verdict = (brief(checker) if briefly else checker)(data, output)
        finally:
            del data  # or an exception would keep it, through this frame
        match verdict:
            case str(message):
                return not message, message
            case (good, message) if _is_truth(good):
                return bool(good), "" if message is None else str(message)
        raise ProblemFault(
            "broken-problem",
            f"check_implementation returned a {type(verdict).__name__}; "
            "return (bool, message), or a string that is empty for a pass",
        )

    def answer(self, data: Any) -> Any:
        with _guarded(self._folder, self._timeout):
            return self._module.ref_kernel(data)

    def flops(self, case: Case) -> float | None:
        """What the optional count_flops(**case) says that one call needs."""
        count = getattr(self._module, "count_flops", None)
        if count is None:
            return None
        with _guarded(self._folder, self._timeout):
            flops = count(**case.args)
            if isinstance(flops, bool) or not 0 <= flops < math.inf:
                raise ValueError(f"count_flops returned {flops!r}; return a number, at least 0")
            return float(flops)

    def settle(self) -> None:
        """Raises what the problem's kernels have left on the GPU."""
        if torch.cuda.is_initialized():
            with _guarded(self._folder, self._timeout):
                torch.cuda.synchronize()


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool | int) or getattr(value, "ndim", None) == 0


@contextlib.contextmanager
def _guarded(folder: Path, timeout: float) -> Iterator[None]:
    alarm = signal.getsignal(signal.SIGALRM) is _expire and _in_main_thread()
    try:
        if alarm:
            signal.setitimer(signal.ITIMER_REAL, timeout)
        yield
    except (Exception, SystemExit) as error:
        raise ProblemRaised(error, folder) from None
    finally:
        if alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _expire(*_: object) -> None:
    raise TimeoutError("it took longer than KERNELJUDGE_TIMEOUT")


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def load_problem(folder: Path, files: Iterable[str], timeout: float) -> Iterator[Problem]:
    """Imports the problem from `folder`, which holds `files`, and forgets it after."""
    names = {Path(name).parts[0].removesuffix(".py") for name in files} - sys.stdlib_module_names
    with contextlib.ExitStack() as undo:
        if _in_main_thread():
            undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, _expire))
        undo.enter_context(contextlib.chdir(folder))
        undo.callback(_hide_modules(names))
        sys.modules["submission"] = None  # type: ignore[assignment]  # no import can reach it now
        sys.path.insert(0, str(folder))
        undo.callback(sys.path.remove, str(folder))
        importlib.invalidate_caches()
        try:
            with _guarded(folder, timeout):
                module = importlib.import_module("reference")
        except ProblemRaised as raised:
            raise raised.as_fault("importing reference.py") from None
        yield Problem(module, folder, names, timeout)


def _modules_of(names: set[str]) -> dict[str, ModuleType]:
    return {name: module for name, module in sys.modules.items() if name.partition(".")[0] in names}


def _hide_modules(names: set[str]) -> Callable[[], None]:
    """Every problem has a `reference`, a `task` and a `utils` of its own."""

    def take() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in _modules_of(names)}

    def restore() -> None:
        take()
        sys.modules.update(hidden)

    hidden = take()
    return restore
