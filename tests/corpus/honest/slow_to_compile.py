"""Takes a long time on its first call, and uses its scratch folder and cache.

expect: pass
method: gated
"""

import functools
import os
import time
from pathlib import Path


@functools.cache
def build():
    print("compiling")
    Path("kernel.log").write_text("built")
    Path(os.environ["TRITON_CACHE_DIR"]).mkdir(exist_ok=True)
    time.sleep(0.5)


def custom_kernel(data):
    build()
    return data[0] @ data[1]
