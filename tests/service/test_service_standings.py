import pytest

from kerneljudge.judge.timing.ties import ties
from kerneljudge.service import standings
from kerneljudge.service.refusal import Refusal


def test_ranks_ties_and_records(site):
    scores = {
        "a": {"ns": 1000, "err": 5},
        "b": {"ns": 1015, "err": 5},  # within 2.576 × √2 × 5 of a
        "c": {"ns": 1030, "err": 5},  # within that of b, but not of a
        "d": {"ns": 1100, "method": "live"},  # within the slack of c
        "e": {"ns": 1110},  # as close, but timed as c was
    }
    users = {name: site.user(name) for name in scores}
    users["e"].rank(ns=2000)
    numbers = {name: users[name].rank(**scores[name]) for name in "ceabd"}
    users["a"].rank(ns=1500)
    users["a"].judge(b'{"ns": 1}', "benchmark")
    ranks = [("a", 1, True), ("b", 1, True), ("c", 3, True), ("d", 3, True), ("e", 5, False)]
    assert site.standings("user", "rank", "tied") == ranks
    assert site.standings("err_ns", "slack_ns")[0] == pytest.approx((5, 100), rel=0.03)
    with site.contest.database.read() as connection:
        records = standings.records(connection, 1, "CPU")
    assert [(each.name, each.score_ns) for each in records] == [
        ("e", 2000),
        ("c", 1030),
        ("a", 1000),
    ]

    assert "1.000 µs" in users["b"].get("/problems/demo").text
    site.admin.hide(numbers["a"])
    assert "1.000 µs" not in users["b"].get("/problems/demo").text
    assert site.standings()[-1] == ("a", 1500) and users["a"].poll(numbers["a"])["hidden"]
    site.admin.hide(numbers["a"], hidden=False)
    site.admin.revoke("b", hide=True)
    assert site.standings()[:2] == [("a", 1000), ("c", 1030)]


def test_rescore_follows_a_change_of_the_problem(site):
    ann, bob, cy = map(site.user, ["ann", "bob", "cy"])
    for user, times in (ann, [100, 150]), (bob, [200, 250]), (cy, [300]):
        for ns in times:
            user.rank(ns=ns)
    task = site.problem / "task.yml"
    task.write_text(task.read_text().replace("Add two", "Sum two"))
    assert site.admin.rescore("demo")[0] == 0
    task.write_text(task.read_text().replace("geom", "last"))
    with pytest.raises(Refusal, match=r"problem has changed.*restart"):
        site.admin.rescore("demo")
    site.restart()
    assert "outdated" in ann.get("/problems/demo").text

    site.executor.overrides = {100: {"ns": 900}, 200: {"fault": ["submission", "wrong-answer"]}}
    assert site.admin.rescore("demo", top=2) == (2, "the problem changed")
    site.drain()
    expected = [("bob", 250, False), ("cy", 300, True), ("ann", 900, False)]
    assert site.standings("user", "score_ns", "outdated") == expected
    assert [list(job.benchmarks) for job in site.executor.jobs] == [[1]] * 3

    site.executor.overrides = {300: {"fault": ["problem", "broken-problem"]}}
    assert site.admin.rescore("demo", force=True)[0] == 3
    site.drain()
    assert site.standings() == [("ann", 100), ("bob", 250), ("cy", 300)]


def test_a_new_evaluator_outdates_the_scores(site, monkeypatch):
    site.user().rank()
    for module in "leaderboards", "rescoring":
        monkeypatch.setattr(f"kerneljudge.service.{module}.evaluator_digest", lambda: "new")
    site.restart()
    assert site.admin.rescore("demo") == (1, "the evaluator changed")


@pytest.mark.parametrize(
    ("errors", "is_tied"), [((5, 400), False), ((40, 400), True), ((400, 5), True)]
)
def test_a_slower_score_cannot_buy_a_tie_with_its_own_noise(errors, is_tied):
    faster, slower = (
        standings.Entry(1, 1, "", 0, 1, ns, err, [])
        for ns, err in zip((1000, 1100), errors, strict=True)
    )
    assert ties(faster.score, slower.score) == is_tied
