from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from kernelbench_support import COPY, PROBLEM, RIGHT, WRONG, returning

from kerneljudge.errors import Owner, ProblemFault, Reason, UsageError
from kerneljudge.executors import builds, gpus
from kerneljudge.job import Job
from kerneljudge.judge import probing
from kerneljudge.judge.rounds.soundness import rounds_too_much
from kerneljudge.problem.cases import parse_case
from kerneljudge.problem.formats import read_problem
from kerneljudge.problem.formats.kernelbench.definition import from_source
from kerneljudge.problem.seeds import public_seed
from support import evaluation_of

HUGE = PROBLEM.replace("rows, features = 32, 16", "rows, features = 2**50, 16\ntorch.empty(rows)")


def defined(source=PROBLEM):
    return from_source(source.encode(), Path("/nonexistent/1_Norm.py"))


def published(source=PROBLEM):
    return replace(defined(source), as_published=True)


def job_of(problem, answer, mode="test", **more):
    return Job.of(mode, problem, problem.submission(answer.encode()), **more)


def judged(problem, answer, mode="test", **more):
    return evaluation_of(job_of(problem, answer, mode, **more), max_rounds=10).run()


def test_as_published_an_answer_is_timed_with_the_weights_that_seed_42_gives():
    torch.manual_seed(42)
    first = torch.nn.Linear(16, 8).weight[0, 0].item()
    checks = f"        assert self.layer.weight[0, 0] == {first} and self.training\n        y ="
    result = judged(published(), RIGHT.replace("        y =", checks), "leaderboard")
    assert (result.failure, result.as_published, result.secret_seed) == (None, True, None)
    assert "as-published" in [each.code for each in result.warnings]
    assert result.score_ns > 0
    assert result.benchmarks[0].timing.constant_bytes == 4 * (16 * 8 + 5 * 8) + 8


def test_the_tolerance_follows_the_precision_unless_it_is_given():
    strict = judged(defined(), WRONG)
    assert (strict.failure.owner, strict.failure.reason) == (Owner.SUBMISSION, Reason.WRONG_ANSWER)
    loose = judged(defined().with_tolerance(None, 0.004), WRONG)
    assert "(rtol=0.0001, atol=0.004)" in loose.tests[0].message
    asks = (
        COPY
        + "    def forward(self, x):\n        assert x.dtype == torch.half\n        return x * 1"
    )
    half = judged(defined(returning("x * 1.004")).with_precision("fp16"), asks)
    assert "(rtol=0.01, atol=0.01)" in half.tests[0].message


def test_set_changes_sizes_before_anything_is_allocated_even_in_the_answer():
    problem = defined(HUGE).with_values(["rows=8", "widths=[2]"])
    answer = HUGE.replace("class Model(", "class ModelNew(").replace(
        "return self.norm", "assert x.shape == shape == (8, 16)\n        return self.norm"
    )
    assert judged(problem, answer, "leaderboard").failure is None


def test_a_tensor_drawn_at_the_top_level_is_the_same_for_the_answer():
    problem = returning("x * SCALES") + "SCALES = torch.rand(64)\n"
    assert judged(defined(problem), COPY).failure is None


def test_each_case_has_its_own_sizes():
    cases = dict(enumerate(parse_case(spec, "cases") for spec in ("features: 4", "rows: 5")))
    asks = "        assert x.shape == shape != (32, 16)\n        y ="
    assert judged(defined(), RIGHT.replace("        y =", asks), tests=cases).failure is None


def test_an_answer_cant_change_the_sizes_that_it_is_judged_at():
    answer = "shape, features = (2, 2), 2\n" + RIGHT.replace("y =", "assert len(x) == 32; y =")
    assert judged(defined(), answer).failure is None


@pytest.mark.parametrize(
    ("answer", "reason", "cause"),
    [
        (PROBLEM, Reason.IMPORT_ERROR, "does not define a class ModelNew"),
        (RIGHT.replace("widths))", "widths)) / 0"), Reason.EXCEPTION, '"submission.py", line 5'),
        (RIGHT.replace(".sqrt()", ".sqrt().double()"), Reason.WRONG_ANSWER, "dtype torch.float64"),
    ],
)
def test_an_answers_fault_is_named(answer, reason, cause):
    failure = judged(defined(), answer).failure
    assert (failure.owner, failure.reason) == (Owner.SUBMISSION, reason)
    assert cause in failure.message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (returning("x + torch.randn_like(x)"), "Model draws random numbers"),
        (returning("(x - 2).sqrt()"), "Model gives NaN"),
        (returning("x @ x[:3]"), "cannot be multiplied"),
        (PROBLEM.replace("[features, widths]", "[features]"), "building Model failed"),
    ],
)
def test_a_copy_of_an_unsound_model_is_not_blamed(source, cause):
    failure = judged(defined(source), COPY).failure
    assert (failure.owner, failure.reason) == (Owner.PROBLEM, Reason.BROKEN_PROBLEM)
    assert cause in failure.message


@pytest.mark.parametrize("probe_is_lucky", [False, True])
def test_a_case_whose_rounding_hides_a_missing_step_is_unsound(monkeypatch, probe_is_lucky):
    """Zeros fail here, and so does another input's answer."""
    source, answer = returning("x * (1 + 0.15 * (1e7 * x).sin())"), COPY
    if probe_is_lucky:
        monkeypatch.setattr(probing, "_probe", lambda *_, **__: None)
        answer += "    def forward(self, x):\n        return x"
    failure = judged(defined(source), answer).failure
    assert (failure.owner, failure.reason) == (Owner.PROBLEM, Reason.UNSOUND)
    assert "own rounding is so large" in failure.message


@pytest.mark.parametrize(
    ("allowances", "verdict"),
    [
        ([0.001, 0.002], False),
        ([0.06, 0.07], None),
        ([0.07] * 6, False),
        ([0.0002, 0.02], None),
        ([0.01, 0.6, 0.0002, 0.01, 0.2, 0.0006], None),  # as in EfficientNet B2
        ([0.01, 0.6, 0.0002, 0.01, 0.2, 0.0006, 2, 0.02, 0.05, 1, 1, 0.01], True),
        ([0.5, 0.5, 0.01, 0.01, 0.01, 0.01] * 4, False),  # only one style magnifies rounding
    ],
)
def test_rounding_that_varies_is_measured_on_more_inputs(allowances, verdict):
    assert rounds_too_much(allowances) is verdict


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (returning("torch.nn.functional.dropout(x)"), "dropout, which stays on as published"),
        (returning("torch.eye(4)[x]", "[torch.randint(4, (9,))]"), "casts integer inputs"),
    ],
)
def test_as_published_kernelbenchs_own_faults_are_the_problems(source, cause):
    failure = judged(published(source), COPY).failure
    assert (failure.owner, failure.reason) == (Owner.PROBLEM, Reason.BROKEN_PROBLEM)
    assert cause in failure.message


@pytest.mark.parametrize("definition", [defined, published])
def test_no_answer_is_blamed_where_the_reference_raises(definition):
    failure = judged(definition(returning("x @ x[:3]")), "this is not Python").failure
    assert (failure.owner, failure.reason) == (Owner.PROBLEM, Reason.BROKEN_PROBLEM)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("x.relu()", "right on positive inputs, and wrong on negative ones"),
        ("x.clamp(-2, 2)", "right on inputs of even scale between -1 and 1"),
        ("x + 1", None),
    ],
)
def test_a_failure_says_what_showed_it(step, cause):
    answer = COPY + "    def forward(self, x):\n        return x\n"
    first = judged(defined(returning(step)), answer).failure.message.splitlines()[0]
    assert cause in first if cause else first.startswith("mismatch with the reference")


def test_an_answer_that_is_careful_only_in_tests_fails_on_the_clock():
    answer = COPY + (
        "    calls = 0\n    def forward(self, x):\n        self.calls += 1\n"
        "        return x.relu() if self.calls <= 3 else x\n"
    )
    result = judged(defined(returning("x.relu()")), answer, "leaderboard")
    assert (result.tests[0].status, result.failure.reason) == ("pass", Reason.WRONG_ANSWER)


def test_a_case_that_is_both_test_and_benchmark_is_probed_once(monkeypatch):
    probe = Mock(wraps=probing.probe_with_reference)
    monkeypatch.setattr(probing, "probe_with_reference", probe)
    result = judged(defined(returning("x * 0")), COPY, "leaderboard")
    assert probe.call_count == 1
    assert result.failure.message.startswith("no test can tell right from wrong: zeros pass")


def test_an_input_that_never_changes_can_be_tested_but_not_timed():
    result = judged(defined(returning("x + 1", "[torch.eye(8)]")), COPY, "leaderboard")
    assert (result.tests[0].status, result.failure.reason) == ("pass", Reason.UNSOUND)
    assert result.failure.message.startswith("this benchmark can't")


def test_the_weights_come_from_a_recorded_secret():
    tells = RIGHT.replace("        y =", "        raise ValueError(self.gain.sum())\n        y =")
    first, second = (judged(defined(), tells) for _ in range(2))
    again = judged(defined(), tells, secret=first.secret_seed)
    assert again.failure.message == first.failure.message != second.failure.message


def test_a_result_says_that_dropout_is_off():
    result = judged(defined(returning("torch.nn.functional.dropout(x)")), COPY)
    assert (result.failure, [each.code for each in result.warnings]) == (None, ["dropout-off"])


def test_each_seed_gives_its_own_input(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM)
    with defined().load(tmp_path, 60) as problem:
        cases = [parse_case(f"seed: {seed}", "cases") for seed in (1, 1, 2)]
        first, again, other = (problem.generate(c, public_seed(c, None))[0] for c in cases)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p.with_values(["row=1"]), "no `row`; it has rows, features, widths, shape"),
        (lambda p: p.with_values(["rows"]), "no `=`"),
        (lambda p: p.with_values(["atol=-1"]), "atol is -1"),
        (lambda p: p.with_precision("fp8"), "give one of fp32, fp16, bf16"),
        (lambda p: p.sample_submission, "name an answer"),
        (lambda _: defined(RIGHT), "1_Norm.py is not a problem"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(change, cause):
    with pytest.raises(UsageError, match=cause):
        change(defined())


def test_a_file_reads_the_same_however_it_was_saved_and_a_broken_one_gets_its_line(tmp_path):
    path = tmp_path / "1_Norm.py"
    path.write_bytes(PROBLEM.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_problem(path).files == defined().files
    path.write_text(PROBLEM.replace("[3, 4]", "[3, 4"))
    with pytest.raises(ProblemFault, match=r"1_Norm.py:15: '\[' was never closed"):
        read_problem(path)


def test_a_build_reaches_the_answers_constructor_and_first_call(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELJUDGE_CACHE", str(tmp_path))
    builds_late = (
        "        open(os.environ['CUDA_CACHE_PATH'], 'w').write(f'{x.device} {x.shape}')\n"
    )
    answer = "import os\n" + RIGHT.replace("        y =", builds_late + "        y =")
    h100 = gpus.Gpu("GPU-0", "NVIDIA H100", (9, 0))
    job = replace(job_of(defined(), answer), device=h100.kind)
    assert builds.Builder([], lambda: False).build(job, h100, lambda: False)
    (report,) = tmp_path.rglob("driver")
    assert report.read_text() == "cuda:0 torch.Size([32, 16])"


def test_the_extension_may_be_in_capitals(tmp_path):
    (tmp_path / "NORM.PY").write_text(PROBLEM)
    assert "rows" in read_problem(tmp_path / "NORM.PY").size_names


@pytest.mark.parametrize(
    ("line", "shares"),
    [
        ("torch.Tensor.tanh = torch.Tensor.sin", False),
        ("for each in (torch.nn.Conv1d,): each._conv_forward = None", False),
        ("import math; math.sqrt = abs", False),
        ("import os; os.environ['NVIDIA_TF32_OVERRIDE'] = '0'", False),
        ("import sys; sys.modules['numpy'] = None", False),
        ("from warnings import simplefilter; simplefilter('error')", False),
        ("def later(): torch.set_flush_denormal(True)", False),
        ("setattr(torch.special, 'erf', abs)", False),
        ("def init(self): self.a.b = 1; torch.nn.init.normal_(self.a); self.a.eval()", True),
        ("def forward(x, parts): x[0] = torch.ones(1); parts.append(x)", True),
    ],
)
def test_a_problem_that_may_change_a_library_shares_no_judge(line, shares):
    assert defined(f"{PROBLEM}\n{line}\n").shares_judge == shares


def test_what_a_model_leaves_unwritten_as_it_is_built_is_no_zero():
    answer = COPY + (
        "    def __init__(self, *sizes):\n"
        "        super().__init__(*sizes)\n"
        "        assert torch.empty(1 << 24)[1:].isnan().all()\n"  # so large that it is new memory
        # A hook in Python would deadlock an extension whose threads allocate.
        "        assert 'CPU (inactive)' not in torch._C._dispatch_dump('aten::empty_strided')\n"
    )
    assert judged(defined(), answer).failure is None
