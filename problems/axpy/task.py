"""Types of the axpy problem. task.yml describes it."""

from typing import TypeAlias

import torch

# (alpha, x, y, out), all float32: alpha has shape [1], and the others [size].
input_t: TypeAlias = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]
output_t: TypeAlias = torch.Tensor
