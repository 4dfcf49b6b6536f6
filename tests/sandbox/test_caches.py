"""The build caches: who shares one, what is built again, and what is evicted."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from disks import small_disk
from executor_support import ECHO
from kerneljudge.problem.submission import Build
from kerneljudge.sandbox.caches import Cache, Caches
from support import evaluation_of, make_job, write_problem

MB = 1 << 20
# One module is inline, and the other is a file with a header. Neither has torch's headers.
TWO_MODULES = """
import ctypes, os
from torch.utils.cpp_extension import load, load_inline
paths = [
    load_inline("a", 'extern "C" int f() { return INLINE; }', is_python_module=False,
                no_implicit_headers=True),
    load("b", ["b.cpp"], is_python_module=False),
]
custom_kernel = lambda _: ",".join(f"{ctypes.CDLL(p).f()}@{os.stat(p).st_mtime_ns}" for p in paths)
"""
COUNTS_RUNS = """
import os
with open(os.environ["TILELANG_CACHE_DIR"], "a") as runs:
    runs.write("x")
custom_kernel = lambda _: os.path.getsize(runs.name)
"""


def edited(folder, source, files=(), incremental="mine"):
    job = make_job(write_problem(folder / "problem", source, ECHO))
    files = {**job.submission.files, **dict(files)}
    submission = replace(job.submission, files=files, build=Build(incremental=incremental))
    return evaluation_of(replace(job, submission=submission), cache=folder / "cache")


def answer(evaluation):
    result = evaluation.run()
    assert result.failure is None
    return result.tests[0].message.split()[1], result.protections


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_an_edit_rebuilds_only_the_module_that_it_changes(tmp_path):
    def build(inline, header, python=""):
        files = {"b.cpp": b'#include "b.h"\nextern "C" int f() { return B; }'}
        files["b.h"] = b"#define B %d" % header
        source = TWO_MODULES.replace("INLINE", str(inline)) + python
        message, protections = answer(edited(tmp_path, source, files))
        if "namespaces" not in protections:
            pytest.skip("without them, a file has a new path in each run")
        return message.split(",")

    first = build(1, 2)
    assert build(1, 2, "# an edit") == first
    second = build(3, 2)
    assert (second[0][:2], second[1]) == ("3@", first[1])
    third = build(3, 4)
    assert (third[0], third[1][:2]) == (second[0], "4@")


def test_only_one_series_of_edits_shares_a_cache_and_only_one_version_at_a_time(tmp_path):
    def runs(edit, incremental="mine"):
        return answer(edited(tmp_path, COUNTS_RUNS + edit, incremental=incremental))[0]

    assert [runs("#1"), runs("#2"), runs("#2", "theirs"), runs("#2", "")] == ["1", "2", "1", "1"]
    waiting = edited(tmp_path, COUNTS_RUNS + "#3")
    assert (runs("#4"), answer(waiting)[0]) == ("1", "3")


def filled(caches, name, megabytes):
    cache = Cache(caches, name)
    (cache.files / "built").write_bytes(b"x" * megabytes * MB)
    return cache


def test_the_least_recently_used_caches_go_first_and_never_one_in_use(tmp_path):
    caches = Caches(tmp_path, total_bytes=3.5 * MB, build_bytes=2 * MB)
    in_use = filled(caches, "oldest", 1)
    for age, name in enumerate(["oldest", "used again", "unused"]):
        if age:
            filled(caches, name, 1).close()
        os.utime(caches.builds / name, (0, caches.builds.stat().st_mtime - 100 + age))
    Cache(caches, "used again").close()
    filled(caches, "new", 1).close()
    assert sorted(os.listdir(caches.builds)) == ["new", "oldest", "used again"]
    in_use.close()
    filled(caches, "too large", 3).close()
    assert sorted(os.listdir(caches.builds)) == ["new", "oldest", "used again"]


def test_a_disk_that_is_smaller_than_one_builds_limit_keeps_the_latest(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        caches = Caches(disk)
        for age, name in enumerate(["old", "new"]):
            filled(caches, name, 10).close()
            os.utime(caches.builds / name, (0, caches.builds.stat().st_mtime - 100 + age))
        caches.prepare()
        assert os.listdir(caches.builds) == ["new"]


def test_a_hostile_old_cache_is_removed_but_not_looked_for_in_every_job(tmp_path):
    deep = tmp_path / "builds" / "old" / "files"
    deep.mkdir(parents=True)
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=deep, check=True)
    (deep / "d").chmod(0)
    os.utime(deep.parent, (0, 0))
    Cache(Caches(tmp_path), "new").close()
    os.utime(tmp_path / "builds" / "new", (0, 0))
    Cache(Caches(tmp_path), "newer").close()
    assert sorted(os.listdir(tmp_path / "builds")) == ["new", "newer"]
