import contextlib
import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from kernelbench_support import COPY, PROBLEM, returning

from commands import kerneljudge
from kerneljudge.errors import UsageError
from kerneljudge.executors.base import Placement
from kerneljudge.executors.slot import Slot
from kerneljudge.job import Job
from kerneljudge.problem.adjustments import Adjustments
from kerneljudge.problem.formats.kernelbench.definition import from_source
from kerneljudge.runs.batch.judging import CandidatePipeline
from kerneljudge.runs.batch.kernelbench import export, figures, pairing
from kerneljudge.runs.batch.rows import BatchRow
from kerneljudge.tools.request import Request

PROBLEMS = {
    "level1/1_Norm.py": PROBLEM,
    "level1/2_Tiny.py": returning("x * 0"),
    "level1/3_Unreadable.py": "class Model(:",
    "level1/4_Unanswered.py": PROBLEM,
    "level2/1_Empty.py": "",
    "level2/2_ReLU.py": returning("x.relu()"),
}


def name(level, problem, sample=0):
    return f"level_{level}_problem_{problem}_sample_{sample}_kernel.py"


@pytest.fixture
def checkout(tmp_path):
    for path, source in PROBLEMS.items():
        file = tmp_path / "checkout" / "KernelBench" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    (tmp_path / "run").mkdir()
    return tmp_path / "checkout"


def test_a_run_is_paired_judged_marked_exported_and_resumed(checkout, tmp_path):
    lazy = "class ModelNew(Model):\n    def forward(self, x):\n        return x\n"
    answers = {name(1, 1): COPY, name(1, 1, 1): "?", name(1, 2): COPY, name(1, 3): COPY}
    for file, source in {**answers, name(2, 1): "?", name(2, 2): lazy, "notes.py": ""}.items():
        (tmp_path / "run" / file).write_text(source)
    command = "batch", checkout, "run", "--eval-results", "out", "--set", "rows=8"
    first = kerneljudge(*command, cwd=tmp_path, env={"KERNELJUDGE_BUDGET": "0.3"})
    assert first.returncode == 0, first.stderr
    lines = [" ".join(line.split()) for line in first.stdout.splitlines()]
    at = next(at for at, line in enumerate(lines) if line.startswith("level rule problems answ"))
    assert [" ".join(line.split()[:5]) for line in lines[at + 1 : at + 5]] == [
        *("1 sound 2 1 25.0%", "1 as-published 4 3 37.5%"),
        *("2 sound 1 1 0.0%", "2 as-published 2 2 50.0%"),
    ]
    unsound = [line.split()[0] for line in lines if line.startswith(("level1/", "level2/"))]
    assert unsound == ["level1/2_Tiny.py", "level1/3_Unreadable.py", "level2/1_Empty.py"]
    results = json.loads((tmp_path / "out/level1/eval_results.json").read_text())
    right, wrong = results["1"]
    assert (right["correctness"], wrong["correctness"], wrong["compiled"]) == (True, False, False)
    (unsound,) = results["2"]
    assert (unsound["runtime"], unsound["correctness"]) == (-1, False)
    assert (unsound["metadata"]["rule"], unsound["metadata"]["as_published"]) == ("sound", "pass")
    saved = (tmp_path / "run/kerneljudge.jsonl").read_text()
    (row,) = (row for row in map(json.loads, saved.splitlines()) if row["verdict"] == "pass")
    assert right["runtime"] == row["score_ns"] / 1e6
    baseline = json.loads((tmp_path / "out/level1/baseline.json").read_text())["level1"]
    assert [each["mean"] for each in baseline.values()] == [row["baseline_ns"] / 1e6, -1, -1, -1]

    (tmp_path / "run" / name(2, 1)).unlink()
    again = kerneljudge(*command, cwd=tmp_path, env={"KERNELJUDGE_BUDGET": "0.3"})
    assert "5 of 5 candidates judged, 5 of them earlier" in again.stdout
    assert (tmp_path / "run/kerneljudge.jsonl").read_text() == saved


def test_only_an_answer_that_fails_the_second_rule_in_its_worker_gets_another(monkeypatch):
    monkeypatch.setenv("KERNELJUDGE_BUDGET", "0.1")
    first_model = "made = []\nModelNew = lambda *sizes: made.append(Model(*sizes)) or made[0]\n"
    # As published, x is cast.
    lookup = returning("torch.eye(4, device=x.device)[x]", "[torch.randint(4, (99,))]")
    run = Mock(wraps=Slot.run)
    monkeypatch.setattr(Slot, "run", lambda *given: run(*given))
    with contextlib.closing(CandidatePipeline(Placement())) as pipeline:
        for source, answer, jobs, reason in [
            (PROBLEM, COPY, 1, None),
            (PROBLEM, first_model, 2, None),
            (lookup, COPY, 2, "broken-problem"),
        ]:
            run.reset_mock()
            problem = from_source(source.encode(), Path("/nonexistent/1_Norm.py"))
            job = Job.of("leaderboard", problem, problem.submission(answer.encode()))
            sound, published = pipeline.judge_by_both_rules(job, "eager").result()
            assert (sound.failure, bool(sound.speedup), run.call_count) == (None, True, jobs)
            assert published.as_published
            assert (published.failure and published.failure.reason) == reason


def row_of(problem, time_ns, **more):
    times = {"score_ns": time_ns, "err_ns": 1.0, "baseline_ns": 1000.0, "baseline_err_ns": 2.0}
    return BatchRow(
        submission=name(1, problem),
        sha256="",
        verdict="pass",
        setup="",
        rule="sound",
        **times,
        **more,
    )


def test_fast_p_counts_no_tie_and_comes_with_and_without_unsound_problems():
    rows = [row_of(1, 999.0), row_of(2, 499.0), row_of(3, 10.0, unsound="zeros pass")]
    sound, every = figures.figures_of(rows, {1: dict.fromkeys(range(1, 5))})
    assert (every.right, every.fast) == (0.75, {0.5: 0.75, 0.8: 0.75, 1: 0.5, 1.5: 0.5, 2: 0.25})
    assert (sound.problems, sound.fast[1], sound.fast[2]) == (3, 1 / 3, 0)


def test_a_right_answer_whose_baseline_failed_gets_no_made_up_baseline(checkout):
    rows = [replace(row_of(1, 500.0), baseline_ns=None), row_of(2, 500.0)]
    files = export.files_of(rows, pairing.find_levels(checkout))
    assert "1_Norm.py" not in json.loads(files["level1/baseline.json"])["level1"]
    assert "2_Tiny.py" in json.loads(files["level1/baseline.json"])["level1"]


@pytest.mark.parametrize(
    ("files", "assignments", "cause"),
    [
        (["answer.py"], [], "no file in .* is named level_L"),
        ([name(1, 9)], [], "has no problem 9 in level 1"),
        ([name(1, 1), name(1, "01")], [], "are the same sample"),
        ([name(1, 2)], ["rows=2"], "none of these problems has that name"),
    ],
)
def test_a_run_that_cant_be_paired_is_refused(checkout, tmp_path, files, assignments, cause):
    for file in files:
        (tmp_path / "run" / file).touch()
    request = Request(
        mode="test", problem=checkout, adjustments=Adjustments(assignments=assignments)
    )
    with pytest.raises(UsageError, match=cause):
        pairing.pair(request, pairing.find_levels(checkout), [tmp_path / "run"])


def test_set_changes_the_problems_that_have_the_name_and_a_seed_changes_all(checkout, tmp_path):
    for file in name(1, 1), name(1, 2):
        (tmp_path / "run" / file).touch()
    request = Request(
        mode="test",
        problem=checkout,
        adjustments=Adjustments(assignments=["rows=2", "weights_seed=3"]),
    )
    groups = pairing.pair(request, pairing.find_levels(checkout), [tmp_path / "run"])
    assert [group.job.tests[0].args for group in groups] == [
        {"seed": 42, "rows": 2, "weights_seed": 3},
        {"seed": 42, "weights_seed": 3},
    ]


def test_the_levels_are_found_from_any_of_their_folders(checkout):
    folders = checkout, checkout / "KernelBench", checkout / "KernelBench/level2", checkout.parent
    assert [sorted(pairing.find_levels(each)) for each in folders] == [[1, 2], [1, 2], [2], []]
