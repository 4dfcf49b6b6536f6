"""Works in a thread and waits for it.

expect: pass
"""

from concurrent.futures import ThreadPoolExecutor

import torch

pool = ThreadPoolExecutor(1)


def custom_kernel(data):
    return pool.submit(torch.matmul, *data).result()
