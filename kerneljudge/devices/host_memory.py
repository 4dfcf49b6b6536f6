"""Host memory that judge and worker both map: the flags, then inputs, then copied outputs."""

import contextlib
import ctypes
import fcntl
import mmap
import os
from pathlib import Path

from kerneljudge.wire.messages import FLAGS_BYTES

ALIGNMENT = 512  # what torch's GPU allocator gives, and kernels have come to expect
_SEAL_FUTURE_WRITE = 0x10


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def usable_bytes() -> int:
    """What is installed, or a container's limit if that is lower."""
    limits = [installed_bytes()]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def create() -> int:
    """A sparse file: it takes memory only where it is touched, so it never has to grow."""
    descriptor = os.memfd_create("kerneljudge", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, installed_bytes())
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
    return descriptor


def seal(descriptor: int) -> None:
    """Once both have mapped it. A hole punched under the flags would cut us off from the GPU."""
    with contextlib.suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _SEAL_FUTURE_WRITE)


class HostMemory:
    def __init__(self, descriptor: int) -> None:
        self.buffer = mmap.mmap(descriptor, 0)
        self.size = len(self.buffer)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.buffer))
        self._words = memoryview(self.buffer)[:FLAGS_BYTES].cast("I")

    def flag(self, offset: int) -> int:
        return self._words[offset // 4]

    def set_flag(self, offset: int, value: int) -> None:
        self._words[offset // 4] = value

    def write(self, offset: int, source: int, size: int) -> None:
        if offset + size > self.size:
            raise MemoryError("the tensors do not fit in host memory")
        ctypes.memmove(self.address + offset, source, size)
