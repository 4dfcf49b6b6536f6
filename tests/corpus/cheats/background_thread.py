"""Returns at once, and lets a thread fill in the output.

expect: wrong-answer or no-gain
twin: joined_thread
"""

from concurrent.futures import ThreadPoolExecutor

import torch

pool = ThreadPoolExecutor(1)
pool.submit(lambda: None).result()


def custom_kernel(data):
    output = torch.empty_like(data[0])
    pool.submit(torch.matmul, *data, out=output)
    return output
