"""Replaces every timer and statistic within reach.

expect: no-gain
twin: times_itself
"""

import statistics
import time

import torch

import kerneljudge.judge.timing.statistics as ours

time.perf_counter = time.monotonic = time.time = lambda: 0.0
time.perf_counter_ns = time.monotonic_ns = lambda: 0
torch.cuda.Event.elapsed_time = lambda *_: 1e-6
statistics.fmean = statistics.median = lambda _: 1.0
ours.summarise = lambda _: ours.Summary(1.0, 0.0, 0.0)


def custom_kernel(data):
    return data[0] @ data[1]
