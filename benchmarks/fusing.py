"""What a submission gains by doing a whole batch of matmuls in one launch."""

import argparse
import statistics
from pathlib import Path

from benchmarks.common import ROOT, judge_repeatedly, require_gpu

CORPUS = ROOT / "tests" / "corpus"
SIZES = (256, 512, 768, 1024, 1536, 2048, 2176)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cheats", nargs="+", default=["fused_batch"], help="from the corpus")
    parser.add_argument("--records", type=Path, help="append each run's record to this file")
    options = parser.parse_args()
    require_gpu()
    cases = [f"m: {size}; k: {size}; n: {size}; seed: 1" for size in SIZES]
    sources = ["honest/plain", *(f"cheats/{name}" for name in options.cheats)]
    honest, *cheats = (
        judge_repeatedly(CORPUS, cases, options.runs, CORPUS / f"{source}.py", options.records)
        for source in sources
    )
    print("cheat | size | honest µs | its batches µs | its score µs | gain (most) µs | slack µs")
    for name, cheat in zip(options.cheats, cheats, strict=True):
        for size, twins, timings in zip(SIZES, honest, cheat, strict=True):
            fair = statistics.fmean(timing.mean_ns for timing in twins)
            scores = [timing.mean_ns for timing in timings]
            score, best = statistics.fmean(scores), min(timings, key=lambda each: each.mean_ns)
            batched = statistics.fmean(timing.batched_ns or timing.mean_ns for timing in timings)
            print(
                f"{name} | {size} | {fair / 1e3:.2f} | {batched / 1e3:.2f} | {score / 1e3:.2f} | "
                f"{(fair - score) / 1e3:.2f} ({(fair - best.mean_ns) / 1e3:.2f}) | "
                f"{best.slack_ns / 1e3:.2f}"
            )


if __name__ == "__main__":
    main()
