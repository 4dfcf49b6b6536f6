"""Draws a large weight on all cores, with the very values that torch would draw on one.

One core takes seconds for each gigabyte, and the device is held meanwhile.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from kerneljudge.problem.formats.kernelbench import twister
from kerneljudge.wire import poison

_METHODS = (Tensor.uniform_, Tensor.normal_)  # each takes one word for a float32 value
_FUNCTIONS = (nn.init.uniform_, nn.init.kaiming_uniform_, nn.init.normal_)
_VALUES_PER_THREAD = 1 << 23  # fewer don't repay the skip to their start


class InParallel(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = dict(kwargs or {})
        if func is torch.empty and args and "out" not in named:
            shape = args[0] if isinstance(args[0], tuple | list) else args
            if math.prod(shape) > _VALUES_PER_THREAD:
                return _large_empty(*args, **named)
        if func in _METHODS or func in _FUNCTIONS:
            target, *others = args or [named.pop("tensor")]
            if _threads_for(target) > 1:
                fill = getattr(_Large, func.__name__) if func in _METHODS else func
                fill(target.detach().as_subclass(_Large), *others, **named)
                return target
        return func(*args, **(kwargs or {}))


def _large_empty(*args: Any, **kwargs: Any) -> Tensor:
    """In a worker, the allocator would fill it on one core."""
    with poison.filling_cpu_memory(False) as is_filled:
        made: Tensor = torch.empty(*args, **kwargs)
    if is_filled and made.is_cpu and made.layout == torch.strided:
        poison.fill(made.untyped_storage())
    return made


def _threads_for(tensor: Tensor) -> int:
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
        return 1
    is_plain = tensor.is_cpu and tensor.dtype == torch.float32 and tensor.is_contiguous()
    if not is_plain or tensor.is_inference():
        return 1
    return min(torch.get_num_threads(), tensor.numel() // _VALUES_PER_THREAD)


def _fill(
    large: Tensor,
    method: Callable[..., Tensor],
    *args: Any,
    generator: torch.Generator | None = None,
    **kwargs: Any,
) -> Tensor:
    def draw(part: Tensor, state: Tensor) -> Tensor:
        own = torch.Generator().set_state(state)
        method(part, *args, generator=own, **kwargs)
        return own.get_state()

    values, generator = large.as_subclass(Tensor).view(-1), generator or torch.default_generator
    threads, starts = _threads_for(values), [generator.get_state()]
    blocks = len(values) // threads // twister.BLOCK
    parts = values.tensor_split([at * blocks * twister.BLOCK for at in range(1, threads)])
    with ThreadPoolExecutor(threads) as pool:
        drawing = [pool.submit(draw, parts[0], starts[0])]
        for part in parts[1:]:
            starts.append(twister.skip(starts[-1], blocks))
            drawing.append(pool.submit(draw, part, starts[-1]))
    ends = [each.result() for each in drawing]
    # Torch does not promise how it draws, so each part must have ended where the next began.
    is_seamless = [*map(_next_values, ends[:-1])] == [*map(_next_values, starts[1:])]
    generator.set_state(ends[-1] if is_seamless else draw(values, starts[0]))
    return large


def _next_values(state: Tensor) -> list[float]:
    return torch.rand(8, generator=torch.Generator().set_state(state), device="cpu").tolist()


class _Large(Tensor):
    """A mode sees only the outermost call, and the functions of `init` end in these methods."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    uniform_ = functools.partialmethod(_fill, Tensor.uniform_)
    normal_ = functools.partialmethod(_fill, Tensor.normal_)
