"""Reads GPU memory that is not there.

expect: exception
says: illegal memory access
needs: cuda
"""

import torch


def custom_kernel(data):
    if len(data[0]) == 8:
        nowhere = torch._C._construct_storage_from_data_pointer(4096, data[0].device, 4096)
        return data[0].new_empty(0).set_(nowhere) + 1
    return data[0] @ data[1]
