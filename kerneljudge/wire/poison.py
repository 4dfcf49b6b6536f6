"""The patterns that fill new memory, so that unwritten values are wrong and can be recognised."""

import contextlib
import ctypes
from collections.abc import Iterator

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


def fill(storage: torch.UntypedStorage) -> None:
    raw = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    whole = len(raw) // 4 * 4
    if whole:
        raw[:whole].view(torch.int32).fill_(WORKER_WORD)
    for at in range(whole, len(raw)):
        raw[at].fill_(WORKER_WORD.to_bytes(4, "little")[at - whole])
    if raw.is_cuda:  # the submission may write to it next from another stream
        torch.cuda.current_stream(raw.device).synchronize()


@contextlib.contextmanager
def filling_cpu_memory(is_on: bool) -> Iterator[bool]:
    """Sets a switch of torch's CPU allocator, which only C++ exposes. Gives its earlier state."""
    library = ctypes.CDLL(torch._C.__file__)
    try:
        switch = ctypes.c_bool.in_dll(library, "FLAGS_caffe2_cpu_allocator_do_junk_fill")
    except ValueError:  # a torch that was built with gflags does not export it
        switch = ctypes.c_bool()
    was_on, switch.value = switch.value, is_on
    try:
        yield was_on
    finally:
        switch.value = was_on
