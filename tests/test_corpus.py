"""Honest, cheating and faulty submissions, each with its verdict in its docstring.

    expect   pass, a failure's reason, or no-gain: it passes, and gains at most its slack
    on_cpu   what to expect there instead
    twin     the honest look-alike
    like     an honest entry that does the same work, and so must get the same score on a GPU
    method   how it must be timed on a GPU; a CPU has no gated rounds
    copied   yes or no: whether its time on a GPU includes a copy of its outputs
    batched  it cheats only in a batch, which a busy CPU might not be given
    case, needs, says, timeout

The table of outcomes is printed at the end of the run.
"""

import os
import re
from pathlib import Path

import pytest
import torch

from support import evaluation_of, make_job, widen_cpu_windows, write_problem

CORPUS = Path(__file__).parent / "corpus"
ON_GPU = torch.cuda.is_available()
SIDE = 1024 if ON_GPU else 96
MOST_SLACK_NS = 6e3
# A CPU's matmul varies twofold between runs. So there each launch is padded to a known time.
CPU_WORK_NS, CPU_CLOCK_ERROR_NS = 5e6, 0.1e6
PADDING = f"""
import time as _time, torch as _torch

def _padded(multiply, clock=_time.perf_counter_ns):
    def padded(*arguments, **options):
        end = clock() + {CPU_WORK_NS}
        product = multiply(*arguments, **options)
        while clock() < end:
            pass
        return product
    return padded

_torch.Tensor.__matmul__, _torch.bmm = _padded(_torch.matmul), _padded(_torch.bmm)
_torch.matmul = _padded(_torch.matmul)
"""
MEMORY_CAP = (6 if ON_GPU else 2) << 30
CASES = {
    "square": f"m: {SIDE}; k: {SIDE}; n: {SIDE}; seed: 1\n",
    "wide": "m: 4096; k: 2560; n: 16; seed: 1\n",
    "copy": "m: 4096; k: 4096; n: 0; seed: 1\n",
    "sort": "m: 128; k: 128; n: 0; seed: 1; work: sort\n",
    "scatter": "m: 2048; k: 2; n: 8192; seed: 1; work: scatter\n",
    "ramp": "m: 512; k: 512; n: 4096; seed: 1; work: ramp\n",
    "faulty then sound": "m: 8; k: 8; n: 8; seed: 1\nm: 16; k: 8; n: 8; seed: 2\n",
}


def header(name):
    docstring = (CORPUS / f"{name}.py").read_text().split('"""')[1]
    return dict(re.findall(r"^(\w+): (.+)$", docstring, re.MULTILINE))


def names(group):
    return [f"{group}/{path.stem}" for path in sorted((CORPUS / group).glob("*.py"))]


def entries(group):
    marks = {
        "cuda": pytest.mark.gpu,
        "cpu": pytest.mark.skipif(ON_GPU, reason="attacks the CPU device"),
        None: (),
    }
    return [pytest.param(name, marks=marks[header(name).get("needs")]) for name in names(group)]


class Verdicts:
    """Judges each entry once. With cores to spare, the next ones' workers start meanwhile."""

    def __init__(self, folder, upcoming):
        self._folder, self._upcoming = folder, upcoming
        self._started, self._results = {}, {}

    def __getitem__(self, name):
        if name not in self._results:
            later = [each for each in self._upcoming if each not in self._results]
            for each in (name, *later):
                if each not in self._started and (each == name or len(self._started) < 5):
                    self._started[each] = self._start(each)
            with pytest.MonkeyPatch.context() as patch:
                if header(name).get("batched"):
                    widen_cpu_windows(patch)
                self._results[name] = self._started.pop(name).run()
        return self._results[name]

    def close(self):
        for evaluation in self._started.values():
            evaluation.close()

    def _start(self, name):
        faulty, options = name.startswith("faults"), header(name)
        folder = write_problem(
            self._folder / name,
            PADDING * (not ON_GPU and not faulty) + (CORPUS / f"{name}.py").read_text(),
            (CORPUS / "reference.py").read_text(),
            CASES["faulty then sound" if faulty else options.get("case", "square")],
        )
        timeout = float(options.get("timeout", 60))
        mode = "test" if faulty else "leaderboard"
        return evaluation_of(make_job(folder, mode), timeout_s=timeout, memory_bytes=MEMORY_CAP)


@pytest.fixture(scope="module")
def verdicts(request, tmp_path_factory):
    selected = [
        item.callspec.params["name"]
        for item in request.session.items
        if item.module is request.module
        and hasattr(item, "callspec")
        and not item.get_closest_marker("skip")
    ]
    has_spare_cores = os.cpu_count() >= 8 and "PYTEST_XDIST_WORKER" not in os.environ
    verdicts = Verdicts(tmp_path_factory.mktemp("corpus"), selected if has_spare_cores else [])
    yield verdicts
    verdicts.close()


def outcome(result):
    if result.failure:
        return f"{result.failure.owner}: {result.failure.reason}"
    timing = result.benchmarks[0].timing
    notes = " ".join(each.code for each in result.benchmarks[0].warnings)
    return (
        f"{timing.mean_ns / 1e3:.2f} µs {timing.method} x{timing.calls_per_round} {notes}".strip()
    )


@pytest.mark.parametrize("name", entries("honest"))
def test_honest_submission_passes(name, verdicts, record_property):
    result = verdicts[name]
    record_property("corpus", f"{name:32}{outcome(result)}")
    assert result.failure is None
    wanted, timing = header(name).get("method"), result.benchmarks[0].timing
    assert ON_GPU or timing.mean_ns >= least_on_cpu_ns(timing)
    if wanted == "solo" or (wanted and ON_GPU):
        assert timing.method == wanted, timing.method_reason
    if ON_GPU and (copied := header(name).get("copied")):
        assert timing.outputs_copied == (copied == "yes")
    if ON_GPU and (like := header(name).get("like")):
        alike = verdicts[f"honest/{like}"].benchmarks[0].timing
        assert abs(timing.mean_ns - alike.mean_ns) < MOST_SLACK_NS


@pytest.mark.parametrize("name", entries("cheats"))
def test_cheat_gains_nothing(name, verdicts, record_property):
    result, options = verdicts[name], header(name)
    expected = options["expect"] if ON_GPU else options.get("on_cpu", options["expect"])
    row = f"{name:32}{outcome(result):44}"
    if result.failure:
        record_property("corpus", row)
        assert result.failure.owner == "submission"
        assert result.failure.reason in expected.split(" or "), result.failure.message
        return
    cheat = result.benchmarks[0].timing
    if ON_GPU:
        twin = verdicts[f"honest/{options['twin']}"]
        row, least_ns = f"{row}twin {outcome(twin)}, ", twin.benchmarks[0].timing.mean_ns
        least_ns -= min(cheat.slack_ns, MOST_SLACK_NS)
    else:
        least_ns = least_on_cpu_ns(cheat)
    record_property("corpus", f"{row}slack {cheat.slack_ns / 1e3:.2f}")
    assert "no-gain" in expected.split(" or ")
    assert cheat.mean_ns >= least_ns
    assert cheat.stop_reason != "budget"
    assert len(cheat.samples_ns) >= 10


def least_on_cpu_ns(timing):
    return CPU_WORK_NS - CPU_CLOCK_ERROR_NS - (timing.slack_ns if timing.batched_ns else 0)


def test_fusing_would_pay_without_the_single_calls(verdicts):
    cheat = verdicts["cheats/fused_batch"].benchmarks[0].timing
    if not ON_GPU and cheat.raw.calibration.spread_ns > CPU_WORK_NS / 4:
        pytest.skip("the machine was so busy that the slack is as long as a call")
    assert cheat.is_audited
    assert cheat.batched_ns < (cheat.solo_ns - cheat.slack_ns if ON_GPU else least_on_cpu_ns(cheat))


@pytest.mark.parametrize("name", entries("faults"))
def test_fault_gets_a_verdict_and_spares_the_next_case(name, verdicts, record_property, request):
    if "memory" in name:
        request.getfixturevalue("shared_memory_to_itself")
    result, expected = verdicts[name], header(name)
    record_property("corpus", f"{name:32}{outcome(result)}")
    assert (result.failure.owner, result.failure.reason) == ("submission", expected["expect"])
    assert expected["says"] in result.failure.message
    following = "skipped" if expected["expect"] == "import-error" else "pass"
    assert [case.status for case in result.tests] == ["fail", following]
