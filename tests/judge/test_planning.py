"""The plan says which limit made it short, solo or live."""

from types import SimpleNamespace

import pytest

from kerneljudge.judge.planning import Planner
from kerneljudge.judge.timing.traits import TRAITS
from kerneljudge.results import Calibration, Window


def planner_with(fit, in_time, call_ns=1e3, *, affordable=10**6, overlapping=False, on_gpu=True):
    device = SimpleNamespace(
        has_queue=on_gpu,
        traits=TRAITS["cuda"],
        calls_that_fit=lambda *_: fit,
        calls_copied_in_time=lambda *_: in_time,
    )
    outputs = SimpleNamespace(
        copied=False, size=1, overlapping=overlapping, repeats_that_fit=lambda: 64
    )

    def run_round(calls, *_, **__):
        window = Window(calls * call_ns, 0, calls, 2, queued=True, on_time=True, copied=False)
        return SimpleNamespace(input_bytes=1, outputs=outputs, window=window)

    sampler = SimpleNamespace(
        case_run=SimpleNamespace(session=SimpleNamespace(device=device)),
        run_round=run_round,
        affordable_calls=lambda: affordable,
    )
    return Planner(sampler, Calibration("cuda", 0, 0, 0, 1, 0, 0, 0, 0), run_round(1))


@pytest.mark.parametrize(
    ("fit", "in_time", "gate", "says"),
    [
        (8, 8, "gated", "one call fills the window"),
        (1, 8, "gated", "too large to batch"),
        (8, 1, "gated", "too large to batch"),
        (0, 8, "live", "a quarter of the GPU's free memory"),
        (8, 0, "live", "half a time slice"),
    ],
)
def test_the_reason_names_the_limit(fit, in_time, gate, says):
    planner = planner_with(fit, in_time)
    assert (planner.plan.gate, says in planner.reason) == (gate, True)


@pytest.mark.parametrize("call_ns", [1e3, 20e3, 36e3, 350e3, 500e3, 5e6])
@pytest.mark.parametrize("options", [{}, {"affordable": 80}, {"overlapping": True}])
@pytest.mark.parametrize(("fit", "in_time"), [(2, 21), (35, 99), (8, 99), (2, 2), (0, 2), (0, 0)])
def test_memory_is_short_if_more_would_change_the_plan(fit, in_time, call_ns, options):
    cramped, roomy = (planner_with(each, in_time, call_ns, **options) for each in (fit, 999))
    cramped.settle()
    roomy.settle()
    assert cramped.is_short_of_memory == (cramped.plan != roomy.plan)
    assert not roomy.is_short_of_memory


def test_a_cpus_fixed_batch_is_no_shortage():
    planner = planner_with(2, 21, on_gpu=False)
    planner.settle()
    assert (planner.plan.calls, planner.is_short_of_memory) == (2, False)
