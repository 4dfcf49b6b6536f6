"""The baselines' kernels: ways to run the problem's reference."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch

from kerneljudge.wire.inputs import Packed, as_bytes, pack, unpack

Kernel = Callable[[Any], Any]
_SPARE_COMPILATIONS = 8
_WARM_UP_CALLS = 2


def wrap(reference: Kernel, name: str, cases: int) -> Kernel:
    if name == "eager":
        return reference
    if name == "graph":
        return _Replayed(reference)
    compiled: list[Kernel] = []

    def kernel(data: Any) -> Any:
        if not compiled:  # importing the compiler takes seconds, so it waits for `precompile`
            compiled.append(_compile(reference, name, cases))
        return compiled[0](data)

    return kernel


def precompile(kernel: Kernel, make_input: Callable[[], Any]) -> None:
    """Compiles ahead of the judge's first call, which will report any error."""
    with contextlib.suppress(Exception):
        packed = pack(make_input())
        kernel(unpack(packed.skeleton, packed.storages))  # the judge's layout, so no recompile
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _compile(reference: Kernel, name: str, cases: int) -> Kernel:
    from torch._dynamo import config

    warnings.filterwarnings("ignore", module="torch._inductor")  # they are not the user's
    # Past its limit dynamo would run the reference eagerly, under this baseline's name.
    config.recompile_limit = 2 * cases + _SPARE_COMPILATIONS
    config.accumulated_recompile_limit += config.recompile_limit
    config.fail_on_recompile_limit_hit = True
    if name == "tuned":
        return torch.compile(reference, dynamic=False, options={"coordinate_descent_tuning": True})
    return torch.compile(reference, dynamic=name == "dynamic")


class _Replayed:
    """A graph's addresses are fixed, so every call first copies its inputs to them."""

    def __init__(self, reference: Kernel) -> None:
        self._reference = reference
        self._captured_for: object = None
        self._buffers: list[torch.Tensor] = []
        self._graph: Any = None
        self._output: Any = None

    def __call__(self, data: Any) -> Any:
        packed = pack(data)
        sources = [as_bytes(storage) for storage in packed.storages]
        # What the host reads is frozen into the graph.
        frozen = [each.numel() if each.is_cuda else each.numpy().tobytes() for each in sources]
        if self._captured_for != (packed.skeleton, frozen):
            self._capture(packed, sources)
            self._captured_for = packed.skeleton, frozen
        for buffer, source in zip(self._buffers, sources, strict=True):
            if source.is_cuda:
                buffer.copy_(source)
        self._graph.replay()
        return self._output

    def _capture(self, packed: Packed, sources: list[torch.Tensor]) -> None:
        self._graph = self._output = None
        self._buffers = [source.clone() for source in sources]
        data = unpack(packed.skeleton, [buffer.untyped_storage() for buffer in self._buffers])
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                self._reference(data)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = self._reference(data)
