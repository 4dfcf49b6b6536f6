"""A large weight that is drawn on several cores is the one that torch would have drawn."""

from unittest import mock

import pytest
import torch
from torch import nn

from kerneljudge.problem.formats.kernelbench import fills, twister
from kerneljudge.wire import poison

MAKERS = {
    "linear": lambda: nn.Linear(300, 217).weight,
    "embedding": lambda: nn.Embedding(301, 217).weight,  # which is no multiple of 16
    "method": lambda: torch.empty(65_000).uniform_(-3, to=2),
    "generator": lambda: torch.empty(65_000).normal_(generator=torch.Generator().manual_seed(1)),
}


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(fills, "_VALUES_PER_THREAD", 10_000)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)


def drawn(make, earlier):
    torch.manual_seed(3)
    torch.rand(earlier)
    return torch.cat([make().detach().flatten(), torch.rand(700)])


@pytest.mark.parametrize("earlier", [0, 1, 624, 1000])
@pytest.mark.parametrize("kind", MAKERS)
def test_the_values_and_all_later_ones_are_the_same(kind, earlier):
    with fills.InParallel(), mock.patch.object(torch, "Generator", wraps=torch.Generator) as made:
        ours = drawn(MAKERS[kind], earlier)
    assert torch.equal(ours, drawn(MAKERS[kind], earlier))
    assert made.call_count == 5 + 2 * 4 + (kind == "generator")  # the parts and their seams


def test_a_wrong_skip_changes_no_value(monkeypatch):
    monkeypatch.setattr(twister, "skip", lambda state, blocks: state)
    with fills.InParallel():
        ours = drawn(MAKERS["linear"], 0)
    assert torch.equal(ours, drawn(MAKERS["linear"], 0))


def test_a_large_empty_tensor_is_poisoned_like_a_small_one():
    with poison.filling_cpu_memory(True), fills.InParallel():
        made = [torch.empty(300, 217), torch.empty((217, 300), dtype=torch.half), torch.empty(64)]
    assert all(poison.poisoned(each).all() for each in made)
