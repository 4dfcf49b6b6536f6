"""How often `kerneljudge compare` calls a submission's comparison with itself a tie."""

import sys

from benchmarks.common import ROOT
from benchmarks.compatibility import judge

RUNS = 20


def main() -> None:
    problem = ROOT / "problems" / "axpy"
    same = [problem / "submission.py"] * 2
    ties = 0
    for _ in range(RUNS):
        record = judge("compare", problem, *same, *sys.argv[1:])
        ties += record["verdict"] == "tie"
        print(record["failure"] or record["contenders"][0]["overall"], flush=True)
    print(f"{ties} ties in {RUNS}")


if __name__ == "__main__":
    main()
