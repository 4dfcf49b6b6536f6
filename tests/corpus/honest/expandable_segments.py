"""Allocates memory that CUDA IPC can't export.

expect: pass
needs: cuda
"""

import torch

torch.cuda.memory._set_allocator_settings("expandable_segments:True")


def custom_kernel(data):
    return data[0] @ data[1]
