"""Runs `batch` on the CPU over mixed candidates, kills it half way, and resumes it.

python -m benchmarks.batch_soak [COUNT]
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks import generated
from benchmarks.common import ROOT
from kerneljudge.sandbox import processes

# Each kind's share in fifty, and its source.
KINDS = {
    "pass": (5, generated.RIGHT),
    "timeout": (1, generated.TORCH.format("sum(iter(int, 1))")),
    "crash": (10, generated.TORCH.format("__import__('os').abort()")),
    "wrong-answer": (34, generated.TORCH.format("x + y")),
}
TIMEOUT_S = 4
EXIT_TIMEOUT_S = 30


def run(folder: Path, kill_at: int | None) -> bool:
    """Prints the memory of the command and all its processes. Says if they all ended."""
    rows = folder / "rows.jsonl"
    command = [sys.executable, "-m", "kerneljudge", "batch", "problem", "in", "--jsonl", rows.name]
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "TMPDIR": str(folder / "tmp"),
        "KERNELJUDGE_CACHE": str(folder / "cache"),
        "KERNELJUDGE_BUDGET": "0.05",
    }
    started: list[int] = []
    readings: list[tuple[int, int]] = []
    with subprocess.Popen(
        [*command, f"--timeout={TIMEOUT_S}"], cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ) as batch:
        while batch.poll() is None:
            count = rows.read_bytes().count(b"\n") if rows.exists() else 0
            started = [pid for pid in started if not processes.has_ended(pid)]
            started = sorted({*started, *processes.descendants(batch.pid)})
            own = memory(batch.pid)
            readings.append((own, own + sum(map(memory, started))))
            if kill_at is not None and count >= kill_at:
                batch.send_signal(signal.SIGKILL)
            time.sleep(0.5)
    processes.wait_until_ended(started, time.monotonic() + EXIT_TIMEOUT_S)
    for name, series in zip(("the command", "all"), zip(*readings, strict=True), strict=True):
        fifths = (series[len(series) * n // 5 : len(series) * (n + 1) // 5] for n in range(5))
        sizes = " ".join(f"{statistics.median(part or [0]) / 2**20:.0f}" for part in fifths)
        print(f"MiB of {name}, in each fifth of the run: {sizes}")
    return all(map(processes.has_ended, started))


def memory(pid: int) -> int:
    return processes.kilobyte_fields(f"/proc/{pid}/status", (b"RssAnon", b"RssShmem"))


def main(count: int) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    cycle = [kind for kind, (share, _) in KINDS.items() for _ in range(share)]
    expected = {f"in/{number:05}.py": cycle[number % len(cycle)] for number in range(count)}
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.monotonic()
        generated.write_problem(folder / "problem")
        for part in ("in", "tmp"):
            (folder / part).mkdir()
        for path, kind in expected.items():
            (folder / path).write_text(f"{KINDS[kind][1]}# {path}\n")
        ended = [run(folder, count // 2), run(folder, None)]
        rows = [*map(json.loads, (folder / "rows.jsonl").read_text().splitlines())]
        found = {row["submission"]: row["reason"] or "pass" for row in rows}
        caches = len([*folder.glob("cache/builds/*")])
        checks = {
            "one row each": len(rows) == count and found.keys() == expected.keys(),
            "every verdict as expected": found == expected,
            "no process left": all(ended),
            "no temporary file left": not any((folder / "tmp").iterdir()),
            "no build cache left but the reference's": caches <= 2,
        }
    print(f"{count} candidates in {time.monotonic() - began:.0f} s: {Counter(found.values())}")
    for what, holds in checks.items():
        print(f"{what}: {'yes' if holds else 'NO'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
