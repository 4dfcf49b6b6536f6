"""The first plan says which limit made it solo or live."""

from types import SimpleNamespace

import pytest

from kerneljudge.judge.planning import Planner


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
    device = SimpleNamespace(
        has_queue=True, calls_that_fit=lambda *_: fit, calls_copied_in_time=lambda *_: in_time
    )
    sampler = SimpleNamespace(trial=SimpleNamespace(session=SimpleNamespace(device=device)))
    outputs = SimpleNamespace(copied=False, size=1, repeats_that_fit=lambda: 64)
    planner = Planner(sampler, None, SimpleNamespace(input_bytes=1, outputs=outputs))
    assert (planner.plan.gate, says in planner.reason) == (gate, True)
