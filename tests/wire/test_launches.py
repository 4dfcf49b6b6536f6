"""The standard launch is that of the cheap streams, wherever they lie."""

import contextlib

import pytest
import torch

from kerneljudge.wire import launch_cost

CHEAP, DEAR, FLUKE = 2840, 3000, 2700


@pytest.mark.parametrize(
    ("pool", "new"),
    [
        ([DEAR] * 32, [DEAR] * 86 + [CHEAP] * 42),
        ([DEAR] * 27 + [CHEAP] * 5, [DEAR] * 128),
        ([FLUKE, CHEAP, FLUKE] + [CHEAP] * 29, [DEAR] * 128),
    ],
    ids=["a dear pool", "dear new streams", "flukes"],
)
def test_the_cheap_streams_set_the_standard(monkeypatch, pool, new):
    streams = iter(pool)  # each stands for its cost
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: next(streams))
    monkeypatch.setattr(launch_cost, "new_streams", lambda _: contextlib.nullcontext(new))
    monkeypatch.setattr(launch_cost, "costs_ns", list)
    assert launch_cost.least_cost_ns.__wrapped__(None) == CHEAP


@pytest.mark.gpu
@pytest.mark.alone
def test_measuring_again_takes_no_more_memory():
    def free_after_measuring():
        assert launch_cost.least_cost_ns.__wrapped__(torch.device("cuda", 0)) > 0
        return torch.cuda.mem_get_info()[0]

    first, *_, last = (free_after_measuring() for _ in range(4))
    assert first - last < 16 << 20
