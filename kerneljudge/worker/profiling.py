"""Wraps one call for a profiler. Its findings inform the contestant and decide nothing."""

import base64
import tempfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kerneljudge.devices.port import Port
from kerneljudge.wire.channel import MAX_REPLY_BYTES
from kerneljudge.wire.messages import Profiler

_TABLE_ROWS = 20
_MAX_KERNELS = 200
_MAX_NAME_CHARACTERS = 200


def profiled(
    kernel: Callable[[Any], Any], profiler: Profiler, port: Port, findings: dict[str, Any]
) -> Callable[[Any], Any]:
    on_gpu = port.device.type == "cuda"

    def call(data: Any) -> Any:
        output = kernel(data)
        port.synchronize()
        return output

    def under_ncu(data: Any) -> Any:
        if not on_gpu:
            return call(data)
        with torch.cuda.nvtx.range("custom_kernel"):
            return call(data)

    def under_torch(data: Any) -> Any:
        kinds = torch.profiler.ProfilerActivity
        warnings.filterwarnings("ignore", message=".*Profiler clears events")
        with torch.profiler.profile(activities=[kinds.CPU] + [kinds.CUDA] * on_gpu) as profile:
            output = call(data)
        findings.update(_summary(profile, on_gpu), trace=_trace(profile))
        return output

    return under_ncu if profiler == "ncu" else under_torch


def _summary(profile: torch.profiler.profile, on_gpu: bool) -> dict[str, Any]:
    averages = profile.key_averages()
    key = "self_device_time_total" if on_gpu else "self_cpu_time_total"
    where = torch.autograd.DeviceType.CUDA if on_gpu else torch.autograd.DeviceType.CPU
    kernels = [
        [event.key[:_MAX_NAME_CHARACTERS], event.count, getattr(event, key) * 1e3]
        for event in averages
        if event.device_type == where and not event.is_user_annotation
    ]
    kernels.sort(key=lambda kernel: -kernel[2])
    table = averages.table(sort_by=key, row_limit=_TABLE_ROWS)
    return {"table": table, "kernels": kernels[:_MAX_KERNELS]}


def _trace(profile: torch.profiler.profile) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profile.export_chrome_trace(str(path))
        packed = base64.b64encode(zlib.compress(path.read_bytes())).decode()
    return packed if len(packed) < MAX_REPLY_BYTES * 3 // 4 else ""
