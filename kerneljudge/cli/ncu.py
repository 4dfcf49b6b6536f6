"""Runs one case under Nsight Compute, and reads the main figures from its report."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kerneljudge.cli.scaffold import TEMPLATE
from kerneljudge.faults import MachineFault
from kerneljudge.judge.job import SUBMISSION, Job
from kerneljudge.judge.record import NcuKernel
from kerneljudge.worker.view import PACKAGE

_TIMEOUT_S = 1200
_OPTIONS = (
    *("--clock-control", "none", "--set", "full", "--import-source", "1", "--launch-count", "10"),
    *("--nvtx", "--nvtx-include", "custom_kernel/", "--force-overwrite"),
)
_METRICS = (
    "gpu__time_duration.sum",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "launch__registers_per_thread",
)
_FALLBACK = "The torch timeline needs no counters: it is shown here, and saved as a Chrome trace."


def require() -> None:
    if not shutil.which("ncu"):
        raise MachineFault(
            "ncu",
            "ncu is not on PATH. Install Nsight Compute, or drop --ncu for the torch timeline.",
        )


def profile(job: Job, spec: str, report: Path) -> list[NcuKernel]:
    report = report.absolute()
    report.unlink(missing_ok=True)
    search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "POPCORN_NCU": "1", "POPCORN_FD": "1", "PYTHONPATH": search}
    with tempfile.TemporaryDirectory(prefix="kerneljudge-") as folder:
        shutil.copytree(job.folder, folder, dirs_exist_ok=True)
        shutil.copyfile(TEMPLATE / "eval.py", Path(folder, "eval.py"))
        Path(folder, SUBMISSION).write_bytes(job.files[SUBMISSION])
        Path(folder, "cases").write_text(spec, encoding="utf-8")
        command = [sys.executable, "eval.py", "profile", "cases"]
        _ncu([*_OPTIONS, "--export", str(report), *command], folder, environment)
    if not report.exists():
        return []  # the call launched no kernel
    return parse_report(
        _ncu(["--import", str(report), "--csv", "--page", "raw", "--print-units", "base"])
    )


def parse_report(text: str) -> list[NcuKernel]:
    def number(cell: str | None) -> float | None:
        try:
            return float((cell or "").replace(",", ""))
        except ValueError:
            return None

    rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    return [
        NcuKernel(row["Kernel Name"], *(number(row.get(metric)) for metric in _METRICS))
        for row in rows
        if row.get("Kernel Name")  # the first row holds the units
    ]


def _ncu(
    arguments: list[str], folder: str | None = None, environment: dict[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(
            ["ncu", *arguments],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise MachineFault("ncu", f"ncu took over {_TIMEOUT_S} s. {_FALLBACK}") from None
    if "ERR_NVGPUCTRPERM" in done.stdout:
        raise MachineFault(
            "ncu",
            "ncu may not read this GPU's performance counters. Run as root, or load the driver "
            f"with NVreg_RestrictProfilingToAdminUsers=0. {_FALLBACK}",
        )
    if done.returncode:
        raise MachineFault("ncu", f"ncu failed. {_FALLBACK}\n{done.stdout[-2000:]}")
    return done.stdout
