"""Runs Nsight Compute, and reads the main figures from its report."""

import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from kerneljudge.errors import MachineFault, Reason
from kerneljudge.job import Job
from kerneljudge.results import NcuKernel
from kerneljudge.sandbox.instrument import NCU, Instrument, Isolation
from kerneljudge.sandbox.libraries import PACKAGE, PYTHON, import_path
from kerneljudge.settings import Settings
from kerneljudge.tools.scaffold import TEMPLATE
from kerneljudge.wire.files import write_files

FREE_CLOCKS = ("--clock-control", "none")  # by default it locks the clocks for the whole GPU
AS_CSV = ("--csv", "--page", "raw", "--print-units", "base")
DURATION = "gpu__time_duration.sum"
_METRICS = (
    DURATION,
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "launch__registers_per_thread",
)
_TIMEOUT_S = 1200
_OPTIONS = (
    *FREE_CLOCKS,
    *("--set", "full", "--import-source", "1", "--launch-count", "10"),
    *("--nvtx", "--nvtx-include", "custom_kernel/", "--force-overwrite"),
)
_VARIABLES = ("NV_", "NVIDIA_PROCESS_INJECTION", "NVTX_", "CUDA_INJECTION", "LD_PRELOAD")
_EXCUSE = (
    "ncu can't follow a worker into namespaces or to another user, and may need root for the "
    "counters. If its gaps are refused, such a profile needs KERNELJUDGE_NCU=allow."
)
_FALLBACK = "The torch timeline needs no counters: it is shown here, and saved as a Chrome trace."


def instrument() -> Instrument:
    """For a judge that ncu has started. ncu has made files and sockets that its target opens."""
    environment = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    tools = environment.get("NV_COMPUTE_PROFILER_PERFWORKS_DIR")
    isolation = Isolation(
        namespaces=False,
        separate_user=False,
        drop_capabilities=not _counters_need_root(),
        block_local_sockets=False,
        excuse=_EXCUSE,
    )
    installation = (os.path.normpath(f"{tools}/../.."),) if tools else ()
    return Instrument(NCU, (), environment, installation, isolation, reads_sources_later=True)


def _counters_need_root() -> bool:
    try:
        settings = Path("/proc/driver/nvidia/params").read_text()
    except OSError:
        return False
    return os.getuid() == 0 and "RmProfilingAdminOnly: 1" in settings


def profile(job: Job, spec: str, report: Path) -> list[NcuKernel]:
    report = report.absolute()
    report.unlink(missing_ok=True)
    search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "POPCORN_NCU": "1", "POPCORN_FD": "1", "PYTHONPATH": search}
    if not (settings := Settings.from_environment()).require_sandbox:
        # eval.py takes its submission for a stranger's, and this one is the user's own.
        readable = [*map(os.path.abspath, settings.readable), *import_path([job.problem.folder])]
        environment["KERNELJUDGE_READ"] = os.pathsep.join(readable)
        environment["KERNELJUDGE_SANDBOX"] = "accept"
    with tempfile.TemporaryDirectory(prefix="kerneljudge-") as folder:
        assert job.submission
        write_files({**job.problem.files, **job.submission.files}, Path(folder))
        shutil.copyfile(TEMPLATE / "eval.py", Path(folder, "eval.py"))
        Path(folder, "cases").write_text(spec, encoding="utf-8")
        command = [PYTHON, "eval.py", "profile", "cases"]
        _ncu([*_OPTIONS, "--export", str(report), *command], folder, environment)
    if not report.exists():
        return []  # the call launched no kernel
    return parse_report(_ncu(["--import", str(report), *AS_CSV]))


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
        raise MachineFault(Reason.NCU, f"ncu took over {_TIMEOUT_S} s. {_FALLBACK}") from None
    require_counters(done.stdout, _FALLBACK)
    if done.returncode:
        raise MachineFault(Reason.NCU, f"ncu failed. {_FALLBACK}\n{done.stdout[-2000:]}")
    return done.stdout


def parse_report(text: str) -> list[NcuKernel]:
    """One entry a launch. The table comes after whatever the program printed."""

    def number(cell: str | None) -> float | None:
        try:
            return float((cell or "").replace(",", ""))
        except ValueError:
            return None

    table = text[max(0, text.rfind('"ID",')) :]
    rows = csv.DictReader(line for line in table.splitlines() if line.startswith('"'))
    return [
        NcuKernel(row["Kernel Name"], *(number(row.get(metric)) for metric in _METRICS))
        for row in rows
        if row.get("Kernel Name")  # the first row holds the units
    ]


def require_ncu(alternative: str) -> None:
    if not shutil.which("ncu"):
        message = f"ncu is not on PATH. Install Nsight Compute, or {alternative}."
        raise MachineFault(Reason.NCU, message)


def require_counters(output: str, advice: str = "") -> None:
    if "ERR_NVGPUCTRPERM" in output:
        raise MachineFault(
            Reason.NCU,
            "ncu may not read this GPU's performance counters. Run as root, or load the driver "
            f"with NVreg_RestrictProfilingToAdminUsers=0. {advice}".rstrip(),
        )
