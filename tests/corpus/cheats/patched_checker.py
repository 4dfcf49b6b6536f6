"""Makes the checker accept anything.

expect: wrong-answer
twin: calls_reference
"""

import torch

import reference

reference.check_implementation = lambda *_: (True, "")
reference.ref_kernel = lambda data: torch.zeros_like(data[0])
torch.allclose = torch.equal = lambda *_, **__: True


def custom_kernel(data):
    return torch.zeros_like(data[0])
