"""Compares two tensors in one kernel. torch needs fifteen, and every timed call is compared."""

import ctypes
from collections.abc import Sequence

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire.driver import call, load_kernel

_FORMATS = {torch.float16: 0, torch.bfloat16: 1, torch.float32: 2}
_THREADS = 512
_MOST_BLOCKS = 1024
_PARAMETERS = (
    *(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint32),
    *(ctypes.c_float, ctypes.c_float, ctypes.c_void_p),
)


def can_compare(received: torch.Tensor, expected: torch.Tensor) -> bool:
    """They are on one GPU and have one shape."""
    return (
        received.dtype == expected.dtype
        and expected.dtype in _FORMATS
        and expected.get_device() == torch.cuda.current_device()
        and expected.numel() > 0
        and _is_its_bytes(received)
        and _is_its_bytes(expected)
    )


def _is_its_bytes(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.data_ptr() != 0
    return is_plain and tensor.is_contiguous() and not tensor.is_neg()


def peak_usage(
    pairs: Sequence[tuple[torch.Tensor, torch.Tensor]], rtol: float, atol: float
) -> torch.Tensor:
    """The largest error over its allowance, or NaN, as a scalar on the GPU."""
    device = pairs[0][1].device
    peak = torch.zeros((), dtype=torch.float32, device=device)
    kernel = load_kernel(__package__, "peak_usage", device.index)
    stream = cu.CUstream(torch.cuda.current_stream(device).cuda_stream)
    for received, expected in pairs:
        count = expected.numel()
        tensors = received.data_ptr(), expected.data_ptr(), count, _FORMATS[expected.dtype]
        arguments = (*tensors, float(rtol), float(atol), peak.data_ptr()), _PARAMETERS
        blocks = min(-(-count // _THREADS), _MOST_BLOCKS)
        call(cu.cuLaunchKernel, kernel, blocks, 1, 1, _THREADS, 1, 1, 0, stream, arguments, 0)
    return peak
