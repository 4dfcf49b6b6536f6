"""`kerneljudge serve` itself, with the real judge and real workers."""

import json
from pathlib import Path

import pytest
from hosting import Contestant, until

from benchmarks.service_hosting import admin, serving
from kerneljudge.workbench.scaffold import write_problem

ADDS = "def custom_kernel(data):\n    return data[0] + data[1]\n"
LOOKS_AROUND = """
import os
print("sees", [path for path in {paths!r} if os.path.exists(path) and os.access(path, os.R_OK)])
print("knows", [name for name in os.environ if "DATABASE" in name])
"""


@pytest.fixture
def problem(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELJUDGE_BUDGET", "1")
    write_problem(tmp_path / "demo")
    task = tmp_path / "demo" / "task.yml"
    task.write_text(task.read_text().replace("geom", "last").replace("1048576", "64"))
    return tmp_path / "demo"


def test_a_job_survives_kill_9_and_is_scored_once(problem, tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    data, slow = tmp_path / "data", f"import time\ntime.sleep(1)\nprint('LEAK')\n{ADDS}"
    with serving(data, problem, *["--database", database_url] * bool(database_url)) as (
        url,
        service,
    ):
        key = admin(data, "add-user", "ann")
        with Contestant(url, key) as ann:
            assert "wrong-answer" in ann.judge(ADDS.replace("+", "-").encode())["job"]["error"]
            ranked = ann.submit(slow.encode(), "leaderboard")
            until(lambda: ann.poll(ranked)["status"] == "running")
            private = [*map(str, data.iterdir()), str(problem / "task.yml")]
            curious = ann.submit((LOOKS_AROUND.format(paths=private) + ADDS).encode())
            assert not ann.poll(ranked, wait=0.5)["done"]
        assert "libtorch" not in Path(f"/proc/{service.pid}/maps").read_text()
        service.kill()

    monkeypatch.setenv("KERNELJUDGE_DATABASE", database_url or f"sqlite:///{data}/contest.sqlite")
    with serving(data, problem) as (url, service), Contestant(url, key) as ann:
        answer = ann.verdict(ranked)
        assert answer["score_ns"] > 0 and "LEAK" not in json.dumps(answer["report"])
        assert ann.verdict(curious)["report"]["output"] == "sees []\nknows []\n"
    assert service.returncode == 0
    [run] = json.loads(admin(data, "show", str(ranked)))["runs"]
    assert "LEAK" in run["output"] and run["record"]["secret_seed"] > 1000


@pytest.mark.gpu
@pytest.mark.alone
def test_a_submission_is_ranked_and_profiled_on_the_gpu(problem, tmp_path):
    data = tmp_path / "data"
    with serving(data, problem) as (url, _), Contestant(url, admin(data, "add-user", "ann")) as ann:
        gpu = ann.get("/gpus/demo").json()[0]
        answer = ann.judge(ADDS.encode(), "leaderboard", gpu=gpu)
        assert gpu != "CPU" and answer["score_ns"], admin(data, "show", "1")
        assert ann.judge(ADDS.encode(), "profile", gpu=gpu)["report"]["has_traces"]
