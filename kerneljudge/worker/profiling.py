"""Wraps one call for a profiler. Its findings inform the contestant and decide nothing."""

import base64
import itertools
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kerneljudge.wire.channel import MAX_REPLY_BYTES
from kerneljudge.wire.messages import Profiler
from kerneljudge.worker.device import WorkerDevice

_TABLE_ROWS = 20
_MAX_KERNELS = 200
_MAX_NAME_CHARACTERS = 200
_ALLOCATION = "[memory]"


def profiled(
    kernel: Callable[[Any], Any],
    name: str,
    profiler: Profiler,
    device: WorkerDevice,
    findings: dict[str, Any],
) -> Callable[[Any], Any]:
    on_gpu = device.device.type == "cuda"

    def call(data: Any) -> Any:
        output = kernel(data)
        device.synchronize()
        findings["graphs"] = _compiled_graphs()
        return output

    def in_named_range(data: Any) -> Any:
        if not on_gpu:
            return call(data)
        with torch.cuda.nvtx.range(name):
            return call(data)

    def under_torch(data: Any) -> Any:
        kinds = torch.profiler.ProfilerActivity
        warnings.filterwarnings("ignore", message=".*Profiler clears events")
        activities = [kinds.CPU] + [kinds.CUDA] * on_gpu
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
        with torch.profiler.profile(activities=activities, profile_memory=not on_gpu) as profile:
            output = call(data)
        peak = torch.cuda.max_memory_allocated() - held if on_gpu else _host_peak(profile)
        findings.update(_summary(profile, on_gpu), peak_bytes=max(0, peak), trace=_trace(profile))
        return output

    return in_named_range if profiler == "external" else under_torch


def _summary(profile: torch.profiler.profile, on_gpu: bool) -> dict[str, Any]:
    averages = profile.key_averages()
    key = "self_device_time_total" if on_gpu else "self_cpu_time_total"
    where = torch.autograd.DeviceType.CUDA if on_gpu else torch.autograd.DeviceType.CPU
    kernels = [
        [event.key[:_MAX_NAME_CHARACTERS], event.count, getattr(event, key) * 1e3]
        for event in averages
        if event.device_type == where and not event.is_user_annotation and event.key != _ALLOCATION
    ]
    kernels.sort(key=lambda kernel: -kernel[2])
    table = averages.table(sort_by=key, row_limit=_TABLE_ROWS)
    launches = sum(kernel[1] for kernel in kernels) if on_gpu else _outermost_operators(profile)
    return {"table": table, "kernels": kernels[:_MAX_KERNELS], "launches": launches}


def _outermost_operators(profile: torch.profiler.profile) -> int:
    def is_operator(event: Any) -> bool:
        return event is not None and event.name.startswith("aten::")

    return sum(is_operator(each) and not is_operator(each.cpu_parent) for each in profile.events())


def _host_peak(profile: Any) -> int:
    events = (e for e in profile.profiler.kineto_results.events() if e.name() == _ALLOCATION)
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(itertools.accumulate(changes, initial=0))


def _compiled_graphs() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return dynamo.counters["stats"]["unique_graphs"] if dynamo else 0


def _trace(profile: torch.profiler.profile) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profile.export_chrome_trace(str(path))
        packed = base64.b64encode(zlib.compress(path.read_bytes())).decode()
    return packed if len(packed) < MAX_REPLY_BYTES * 3 // 4 else ""
