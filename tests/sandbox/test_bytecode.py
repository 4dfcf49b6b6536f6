"""An installation with no bytecode gets a cache of it, which no submission can write to."""

import json
import time

import pytest

from support import DOUBLES, run_eval, write_problem

REPORTS = """
import json, os, sys, torch
try:
    open(os.path.join(sys.pycache_prefix or "/nowhere", "planted"), "w").close()
    wrote = True
except OSError:
    wrote = False
print(json.dumps([sys.pycache_prefix, os.path.exists(torch.__spec__.cached), wrote]))
"""


@pytest.fixture
def run(tmp_path):
    problem = write_problem(tmp_path / "problem", REPORTS + DOUBLES)
    environment = {
        "KERNELJUDGE_CACHE": str(tmp_path / "cache"),
        "PYTHONPYCACHEPREFIX": str(tmp_path / "empty"),  # hides what pip compiled
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return lambda: json.loads(run_eval(problem, env=environment).stdout)


def test_the_second_run_reads_bytecode_that_only_libraries_wrote(run, tmp_path):
    folder = tmp_path / "cache" / "bytecode"
    assert run()[0] is None
    deadline = time.monotonic() + 300
    while not any(folder.glob("filled-*")):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert run() == [str(folder), True, False]
    assert not any((folder / tmp_path.relative_to("/")).rglob("*"))

    folder.chmod(0o777)  # anyone could have planted code for the judge
    assert run()[0] is None
