"""Compares candidates' scores on an idle machine with their scores while builds fill its cores.

python -m benchmarks.batch_agreement [REPEATS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import kerneljudge
from benchmarks import generated
from benchmarks.common import require_gpu
from kerneljudge.executors.builds import spare_cores
from kerneljudge.judge.timing.ties import Score, ratio

SOURCES = {
    "the reference's copy": generated.RIGHT,
    "one kernel": generated.TORCH.format("y.addcmul_(alpha, x)"),
    "waits for a scalar": generated.TORCH.format("y.add_(x, alpha=alpha.item())"),
    "synchronizes": "import torch\n"
    + generated.TORCH.format("(y.addcmul_(alpha, x), torch.cuda.synchronize())[0]"),
}
COMPILERS_START_S = 2


def score(judge: kerneljudge.Judge, problem: Path, name: str, state: str) -> Score:
    result = judge.evaluate(problem, source=SOURCES[name])
    if not (found := result._score):
        sys.exit(f"{name}: {result.message}")
    figures = f"{found.time_ns / 1e3:.2f} ± {found.err_ns / 1e3:.2f} µs"
    print(f"{name}, {state}: {figures}; against the baseline: {result.versus_baseline}")
    return found


def main(repeats: int) -> None:
    require_gpu()
    names = [*SOURCES] * repeats
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELJUDGE_CACHE"] = folder
        problem = generated.write_problem(Path(folder, "problem"))
        with kerneljudge.Judge(gpus=[0]) as judge:
            lone = [score(judge, problem, name, "alone") for name in names]
            builds = [
                judge.submit(problem, source=generated.inline_candidate())
                for _ in range(repeats * len(spare_cores(1)))
            ]
            time.sleep(COMPILERS_START_S)
            for name, alone in zip(names, lone, strict=True):
                busy = score(judge, problem, name, "busy")
                print(f"    against its lone score: {ratio(busy, alone).verdict}")
            print(f"{sum(each.cancel() for each in builds)} builds were still unfinished")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
