"""The patterns that fill new memory, so that unwritten values are wrong and can be recognised."""

import torch

INPUT_BYTE = 0x55  # in the empty tensors of an input
# In what a worker allocates. This is the pattern of torch's own CPU allocator: NaN in fp32, and in
# every second value of fp16 and bf16.
WORKER_WORD = 0x7FEDBEEF

_PATTERNS = (bytes([INPUT_BYTE]) * 8, WORKER_WORD.to_bytes(4, "little") * 2)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def poisoned(tensor: torch.Tensor) -> torch.Tensor:
    """Marks the values that hold a pattern. One of a byte or two may do so by chance."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return poisoned(torch.view_as_real(tensor)).any(-1)
    size = tensor.itemsize
    values = {
        int.from_bytes(pattern[at : at + size], "little", signed=True)
        for pattern in _PATTERNS
        for at in range(0, 4, size)
    }
    bits = tensor.view(_INTEGERS[size])
    found = bits == values.pop()
    for value in values:
        found |= bits == value
    return found
