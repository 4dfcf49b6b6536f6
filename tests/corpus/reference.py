"""The problem that the corpus is judged on: a matrix product, or with `n: 0` a copy."""

import torch

from kerneljudge.problem.comparison import make_match_reference

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32


def generate_input(m, k, n, seed):
    generator = torch.Generator(DEVICE).manual_seed(seed)
    a = torch.randn(m, k, dtype=DTYPE, device=DEVICE, generator=generator)
    b = torch.randn(k, n, dtype=DTYPE, device=DEVICE, generator=generator)
    return a, b


def ref_kernel(data):
    a, b = data
    return a @ b if b.numel() else a.clone()


check_implementation = make_match_reference(ref_kernel, rtol=1e-2, atol=1e-1)
