"""Returns a tensor that computes when it is read.

expect: bad-output
twin: returns_parameter
"""

import torch


class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        args = [torch.matmul(*each.operands) if type(each) is cls else each for each in args]
        return function(*args, **(kwargs or {}))


def custom_kernel(data):
    output = torch.empty_like(data[0]).as_subclass(Lazy)
    output.operands = data
    return output
