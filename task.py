"""Types of the NVFP4 block-scaled grouped GEMM. task.yml describes the problem."""

from typing import TypeAlias

import torch

# (a, b, a_scales, b_scales, c), each contiguous and row-major:
#   a         [m, k / 2]   float4_e2m1fn_x2; the low nibble is the even k
#   b         [n, k / 2]   float4_e2m1fn_x2
#   a_scales  [m, k / 16]  float8_e4m3fn; one for 16 consecutive values along k
#   b_scales  [n, k / 16]  float8_e4m3fn
#   c         [m, n]       float16; a buffer for the result
group_t: TypeAlias = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]

input_t: TypeAlias = list[group_t]
output_t: TypeAlias = list[torch.Tensor]
