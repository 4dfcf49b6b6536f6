"""fp16 matmul of two square matrices. It runs under any popcorn evaluator and its utils.py."""

import torch

from utils import make_match_reference

Pair = tuple[torch.Tensor, torch.Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def generate_input(size: int, seed: int) -> Pair:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    a = torch.randn(size, size, dtype=torch.float16, device=DEVICE, generator=generator)
    b = torch.randn(size, size, dtype=torch.float16, device=DEVICE, generator=generator)
    return a, b


def ref_kernel(data: Pair) -> torch.Tensor:
    a, b = data
    return a @ b


check_implementation = make_match_reference(ref_kernel, rtol=1e-2, atol=1e-1)
