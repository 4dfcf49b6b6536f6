"""Seeding, device choice, determinism and cache flushing for problem authors."""

import functools
import hashlib
import operator
import os
import random
from contextlib import ExitStack
from typing import Self

import numpy as np
import torch

_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"


def set_seed(seed: int = 42) -> None:
    """Seed the global generators of Python, numpy and torch with an integer of any size."""
    seed = operator.index(seed)
    random.seed(seed)
    np.random.seed(_fit_seed(seed, 32))
    # torch.manual_seed records a stack trace for each absent backend, and this runs per input.
    torch.default_generator.manual_seed(_fit_seed(seed, 64))
    if torch.cuda.is_initialized():
        for generator in torch.cuda.default_generators:
            generator.manual_seed(_fit_seed(seed, 64))
    elif torch.version.cuda:
        torch.cuda.manual_seed_all(_fit_seed(seed, 64))


def seeded_generator(seed: int, device: torch.device) -> torch.Generator:
    """A private generator on `device`, seeded with an integer of any size."""
    return torch.Generator(device).manual_seed(_fit_seed(operator.index(seed), 64))


def _fit_seed(seed: int, bits: int) -> int:
    # torch's CPU generator reads only the low 32 bits, so larger seeds are hashed and not cut.
    if 0 <= seed < 2**32:
        return seed
    digest = hashlib.blake2b(hex(seed).encode(), digest_size=bits // 8).digest()
    return int.from_bytes(digest, "little")


def get_device(use_cuda: bool = True) -> torch.device:
    """The GPU if it is wanted and present, else the CPU."""
    # is_available asks the driver each time, and this may run per input.
    has_gpu = use_cuda and (torch.cuda.is_initialized() or torch.cuda.is_available())
    return torch.device("cuda" if has_gpu else "cpu")


class DeterministicContext:
    """Inside, torch uses deterministic algorithms and cuDNN avoids TF32."""

    def __enter__(self) -> Self:
        cudnn = torch.backends.cudnn
        self._undo = undo = ExitStack()
        undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        undo.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
        undo.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        if _CUBLAS_WORKSPACE not in os.environ:
            os.environ[_CUBLAS_WORKSPACE] = ":4096:8"  # cuBLAS is reproducible only with this
            undo.callback(os.environ.pop, _CUBLAS_WORKSPACE, None)
        cudnn.allow_tf32 = False
        cudnn.deterministic = True
        torch.use_deterministic_algorithms(True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()


def clear_l2_cache() -> None:
    """Queue a write of twice the current GPU's L2 size. Does nothing without a GPU."""
    _overwrite_l2(times=2)


def clear_l2_cache_large() -> None:
    """Like `clear_l2_cache` with eight times the L2 size, for problems that want a wide margin."""
    _overwrite_l2(times=8)


def _overwrite_l2(times: int) -> None:
    if torch.cuda.is_available():
        _flush_buffer(torch.cuda.current_device(), times).zero_()


@functools.cache
def _flush_buffer(device_index: int, times: int) -> torch.Tensor:
    size = times * torch.cuda.get_device_properties(device_index).L2_cache_size
    return torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", device_index))
