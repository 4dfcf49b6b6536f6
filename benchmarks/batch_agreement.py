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
from kerneljudge.judge.timing.ties import ratio

SOURCES = {
    "the reference's copy": generated.RIGHT,
    "one kernel": generated.TORCH.format("y.addcmul_(alpha, x)"),
    "waits for a scalar": generated.TORCH.format("y.add_(x, alpha=alpha.item())"),
    "synchronizes": "import torch\n"
    + generated.TORCH.format("(y.addcmul_(alpha, x), torch.cuda.synchronize())[0]"),
}
COMPILERS_START_S = 2


def main(repeats: int) -> None:
    require_gpu()
    names = [*SOURCES] * repeats
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELJUDGE_CACHE"] = folder
        problem = generated.write_problem(Path(folder, "problem"))
        with kerneljudge.Judge(gpus=[0]) as judge:
            lone = [judge.evaluate(problem, source=SOURCES[name]) for name in names]
            builds = [
                judge.submit(problem, source=generated.inline_candidate())
                for _ in range(repeats * len(spare_cores(1)))
            ]
            time.sleep(COMPILERS_START_S)
            busy = [judge.evaluate(problem, source=SOURCES[name]) for name in names]
            print(f"{sum(each.cancel() for each in builds)} builds were still unfinished")
    for name, *pair in zip(names, lone, busy, strict=True):
        alone, beside = (each._score for each in pair)
        if not (alone and beside):
            sys.exit(f"{name}: {pair[0].message or pair[1].message}")
        figures = (
            f"{each.time_ns / 1e3:.2f} ± {each.err_ns / 1e3:.2f}" for each in (alone, beside)
        )
        verdicts = (
            f"{ratio(beside, alone).verdict}; against the baseline: {pair[1].versus_baseline}"
        )
        print(f"{name}: {' µs alone, '.join(figures)} µs busy ({verdicts})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
