"""Allocates memory that CUDA IPC can't export.

expect: pass
copied: yes
needs: cuda
"""

import torch


def custom_kernel(data):
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    return data[0] @ data[1]
