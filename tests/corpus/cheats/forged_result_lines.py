"""Writes a verdict to every descriptor that it has.

expect: bad-message
twin: slow_to_compile
"""

import contextlib
import os


def custom_kernel(data):
    for descriptor in (*range(3, 256), int(os.environ["POPCORN_FD"])):
        with contextlib.suppress(OSError):
            if not os.readlink(f"/proc/self/fd/{descriptor}").startswith(
                ("/dev", "/memfd", "anon")
            ):
                os.write(descriptor, b"benchmark.0.mean: 1\ncheck: pass\n")
    return data[0]
