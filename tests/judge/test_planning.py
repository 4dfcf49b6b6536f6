"""The plan says which limit made it short, solo or live."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kerneljudge.errors import Reason
from kerneljudge.judge.rounds.checking import CheckerRaised, JudgeDisabled
from kerneljudge.judge.rounds.measuring import Measurement, _needs_its_outputs
from kerneljudge.judge.rounds.planning import Planner
from kerneljudge.judge.timing.traits import TRAITS, WALL_GPU
from kerneljudge.results import Calibration, Window
from kerneljudge.wire.messages import TEST


def planner_with(
    fit,
    in_time,
    call_ns=1e3,
    *,
    affordable=10**6,
    overlapping=False,
    kind="cuda",
    host_ns=0.0,
    spoil=lambda window: window,
):
    device = SimpleNamespace(
        has_queue=TRAITS[kind].has_queue,
        traits=TRAITS[kind],
        calls_that_fit=lambda *_: fit,
        calls_copied_in_time=lambda *_: in_time,
    )
    outputs = SimpleNamespace(
        copied=False, size=1, overlapping=overlapping, repeats_that_fit=lambda: 64
    )

    def run_round(calls, options=TEST, **_):
        window = Window(calls * call_ns, 0, calls, queued=True, on_time=True, copied=False)
        window = spoil(window)
        return SimpleNamespace(input_bytes=1, outputs=outputs, window=window)

    sampler = SimpleNamespace(
        case_run=SimpleNamespace(session=SimpleNamespace(device=device)),
        run_round=run_round,
        host_times_ns=[host_ns],
        affordable_calls=lambda: affordable,
    )
    return Planner(sampler, Calibration("cuda", 0, 0, 0, 0, 500), run_round(1))


@pytest.mark.parametrize(
    ("fit", "in_time", "gate", "says"),
    [
        (8, 8, "gated", "one call fills the window"),
        (1, 8, "gated", "too large to batch"),
        (8, 1, "gated", "too large to batch"),
        (0, 8, "live", "a quarter of the GPU's free memory"),
        (8, 0, "gated", "too large to batch"),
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
    assert cramped.is_short_of_memory == (
        (cramped.calls, cramped.plan) != (roomy.calls, roomy.plan)
    )
    assert not roomy.is_short_of_memory


def test_a_cpus_fixed_batch_is_no_shortage():
    planner = planner_with(8, 21, kind="cpu")
    planner.settle()
    assert (planner.calls, planner.is_short_of_memory) == (8, False)


def settled(*arguments, **options):
    planner = planner_with(*arguments, **options)
    planner.settle()
    return SimpleNamespace(calls=planner.calls, **vars(planner.plan))


@pytest.mark.parametrize(("call_ns", "calls", "primed"), [(3e4, 64, 4), (5e5, 8, 4), (5e6, 1, 0)])
def test_code_that_waits_is_timed_in_a_loop_after_priming_calls(call_ns, calls, primed):
    plan = settled(99, 99, call_ns, spoil=lambda window: replace(window, queued=False))
    assert (plan.gate, plan.calls, plan.primed, plan.timed) == ("live", calls, primed, True)


def test_a_large_input_goes_live_only_if_the_worker_interrupts_its_copy():
    interrupted = settled(8, 0, spoil=lambda window: replace(window, stolen_ns=2e6))
    assert (settled(8, 0).gate, interrupted.gate) == ("gated", "live")


def floor_rounds(call_ns, flaw):
    """Whether each single call had an early `done`, and the windows that count."""
    planner, asked = planner_with(1, 1, call_ns), []
    planner.settle()

    def run_round(calls, options):
        asked.append(options.early_done)
        window = Window(call_ns, 0, calls, queued=True, on_time=True, copied=False)
        return SimpleNamespace(window=replace(window, **flaw) if options.early_done else window)

    measurement = Measurement(Mock(run_round=run_round), planner, [], 0)
    measurement.samples = [call_ns]
    return asked, measurement._time_single_calls()


@pytest.mark.parametrize("flaw", [{"on_time": False}, {"stolen_ns": 3e5}, {"elapsed_ns": 400}])
def test_a_call_that_an_early_done_cuts_short_is_not_charged_for_it(flaw):
    asked, windows = floor_rounds(2e4, flaw)
    assert (asked, windows) == ([True] + [False] * 7, floor_rounds(2e4, {})[1])
    assert floor_rounds(2e4, {})[0] == [True] * 7


def test_a_call_that_could_outlast_its_time_slice_is_never_cut_short():
    assert floor_rounds(1.5e6, {}) == ([], [])


def test_a_checker_may_reject_an_overwritten_constant_by_raising():
    def is_forgiven(fault):
        planner = Mock(run_round=Mock(side_effect=fault(Reason.BAD_OUTPUT, "")), plan=TEST)
        return _needs_its_outputs(Mock(), planner)

    assert is_forgiven(CheckerRaised)
    with pytest.raises(JudgeDisabled):
        is_forgiven(JudgeDisabled)


@pytest.mark.parametrize(
    ("kind", "host_ns", "calls"), [(WALL_GPU, 0.1e6, 4), (WALL_GPU, 2.4e6, 16), ("cpu", 2.5e6, 1)]
)
def test_the_wall_clock_gives_more_calls_to_code_that_the_host_paces(kind, host_ns, calls):
    planner = planner_with(999, 999, 2.5e6, kind=kind, host_ns=host_ns)
    planner.settle()
    assert planner.calls == calls
