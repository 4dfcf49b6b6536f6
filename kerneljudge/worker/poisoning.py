"""Fills the tensors that a submission allocates with a pattern, outside timed rounds.

Both hooks lie below Python, so they reach C++ extensions too, and torch.compile sees nothing to
guard on. Both are removed afterwards.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kerneljudge.wire.poison import fill, filling_cpu_memory

# empty_like, new_empty and the other factories end in one of these.
_ALLOCATORS = ("empty.memory_format", "empty_strided")


@contextlib.contextmanager
def poisoning(device: torch.device) -> Iterator[None]:
    with contextlib.ExitStack() as hooks:
        hooks.enter_context(filling_cpu_memory(True))
        if device.type == "cuda":
            hooks.enter_context(filling_empty_tensors("CUDA"))
        yield


def with_poisoning(kernel: Callable[[Any], Any], device: torch.device) -> Callable[[Any], Any]:
    """As a decorator, `poisoning` would put contextlib's frame in a submission's traceback."""

    def call(data: Any) -> Any:
        with poisoning(device):
            return kernel(data)

    return call


@contextlib.contextmanager
def filling_empty_tensors(backend: str) -> Iterator[None]:
    _hide_from_compile(_allocate)
    library = torch.library.Library("aten", "IMPL")
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns of any replaced kernel
            for name in _ALLOCATORS:
                original = torch.library.get_kernel(f"aten::{name}", backend)
                library.impl(
                    name, functools.partial(_allocate, original), backend, with_keyset=True
                )
        yield
    finally:
        library._destroy()


def _hide_from_compile(function: Callable[..., Any]) -> None:
    """After a graph break, torch.compile would trace the hook as if it were the submission's code.

    torch.compiler.disable does the same, but takes seconds to import.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def _allocate(original: Any, keys: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    tensor: torch.Tensor = original.call_boxed(keys, *args, **kwargs)
    # A fill that was captured into a CUDA graph would be replayed in timed rounds.
    if tensor.numel() and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
        fill(tensor.untyped_storage())
    return tensor
