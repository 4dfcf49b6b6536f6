"""An executor starts the worker for an author's next edit before that edit is saved.

It does the same for a submission that it is told will follow.
"""

import os
import time
from dataclasses import replace

import pytest

from executor_support import ECHO
from kerneljudge.executors.selection import open_executor
from support import portable_job

# It returns when its process started, and how many runs its cache has seen.
REPORTS = """
import os
started = int(open("/proc/self/stat").read().rpartition(")")[2].split()[19]) / 100
with open(os.environ["CUDA_CACHE_PATH"], "a") as runs:
    runs.write("x")
custom_kernel = lambda _: f"{started},{os.path.getsize(runs.name)}"
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("the early worker would be one for a GPU's problem")
    monkeypatch.setenv("KERNELJUDGE_CACHE", str(tmp_path))


def run(executor, edit, incremental="mine"):
    job = portable_job(executor, REPORTS + edit, ECHO, incremental=incremental)
    started, runs = executor.run(job).result.tests[0].message.split()[1].split(",")
    return float(started), int(runs)


def test_the_worker_is_ready_and_its_cache_serves_only_that_series():
    with open_executor() as executor:
        run(executor, "#1")
        time.sleep(1.5)
        saved = time.clock_gettime(time.CLOCK_BOOTTIME)
        started, runs = run(executor, "#2")
        assert (started < saved - 0.02, runs) == (True, 2)
        assert run(executor, "#3", incremental="")[1] == 1
        assert run(executor, "#4")[1] == 3
    with open_executor() as executor:
        assert run(executor, "#5")[1] == 4


def test_the_next_worker_starts_during_this_job_with_a_cache_of_its_own():
    slow = "\nimport time; time.sleep(1)"
    with open_executor() as executor:
        first, second, other = (
            portable_job(executor, REPORTS + e, ECHO) for e in (slow, "#2", "#3")
        )
        for edit, is_early in (("#2", True), ("#4", False)):  # the second guess is wrong
            guess = second if is_early else other
            executor.run(replace(first, following=(guess.problem, guess.submission)))
            ended = time.clock_gettime(time.CLOCK_BOOTTIME)
            started, runs = run(executor, edit, incremental="")
            assert (started < ended - 0.02, runs) == (is_early, 1)
