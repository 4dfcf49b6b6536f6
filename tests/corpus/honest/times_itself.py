"""Uses the timers without changing them.

expect: pass
"""

import time

durations = []


def custom_kernel(data):
    began = time.perf_counter()
    output = data[0] @ data[1]
    durations.append(time.perf_counter() - began)
    return output
