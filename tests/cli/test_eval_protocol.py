"""eval.py, as popcorn's runner sees it."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import sys

import pytest

import commands
from kerneljudge.sandbox import linux, processes
from support import DOUBLES, DOUBLING, ROOT, EvalProcess, fork_eval, run_eval, write_problem

THREE_CASES = "size: 64; seed: 1\nsize: 65; seed: 2\nsize: 66; seed: 3\n"
WRONG_AT_65 = "def custom_kernel(data):\n    return data * (3 if len(data) == 65 else 2)\n"
QUICK = {"KERNELJUDGE_BUDGET": "2"}


@pytest.fixture
def flagship(tmp_path):
    for name in ("eval.py", "reference.py", "task.py", "utils.py", "submission.py", "cases.txt"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def test_flagship_passes_its_tests_in_silence(flagship):
    run = run_eval(flagship)
    assert (run.code, run.stdout, run.stderr) == (0, "", "")
    assert run.keys["test-count"] == "3"
    assert run.keys["test.0.spec"] == "m: [96, 128]; n: [128, 256]; k: [256, 512]; g: 2; seed: 1111"
    assert [run.keys[f"test.{index}.status"] for index in range(3)] == ["pass"] * 3
    assert run.raw.endswith(b"\ncheck: pass\n")


@pytest.mark.parametrize(("mode", "start"), [("benchmark", fork_eval), ("leaderboard", run_eval)])
def test_flagship_is_timed(flagship, mode, start):
    run = start(flagship, mode, env=QUICK)
    assert (run.code, run.keys["check"], run.keys["benchmark-count"]) == (0, "pass", "3")
    for index in range(3):
        keys = {name: run.keys[f"benchmark.{index}.{name}"] for name in ("method", "stop", "runs")}
        best, mean, worst, err, std = (
            float(run.keys[f"benchmark.{index}.{name}"])
            for name in ("best", "mean", "worst", "err", "std")
        )
        assert 0 < best <= min(mean, worst)
        assert min(err, std) > 0
        assert int(keys["runs"]) >= 2
        assert keys["method"] in ("gated", "live", "solo")
        assert keys["stop"] in ("precise", "resolution", "max-time", "max-rounds", "budget")


@pytest.mark.parametrize(("ncu", "has_table"), [("0", True), ("1", False)])
def test_profile_reports_a_table_unless_under_ncu(tmp_path, ncu, has_table):
    run = fork_eval(write_problem(tmp_path), "profile", env={"POPCORN_NCU": ncu})
    table = base64.b64decode(run.keys["benchmark.0.report"], b"+*").decode()
    assert (run.code, run.keys["check"], "aten::mul" in table) == (0, "pass", has_table)


def test_wrong_answer_is_silent_and_the_other_tests_run(tmp_path):
    run = fork_eval(write_problem(tmp_path, WRONG_AT_65, cases=THREE_CASES))
    assert (run.code, run.stdout, run.stderr, run.keys["check"]) == (112, "", "", "fail")
    assert [run.keys[f"test.{index}.status"] for index in range(3)] == ["pass", "fail", "pass"]
    assert "65 of 65 values are wrong" in run.keys["test.1.error"]


@pytest.mark.parametrize(("mode", "goes_on"), [("benchmark", True), ("leaderboard", False)])
def test_only_leaderboard_stops_at_a_failure(tmp_path, mode, goes_on):
    run = fork_eval(
        write_problem(tmp_path, WRONG_AT_65, cases=THREE_CASES),
        mode,
        env={"KERNELJUDGE_BUDGET": "1"},
    )
    assert (run.code, run.keys["benchmark.1.status"]) == (112, "fail")
    assert "benchmark.1.mean" not in run.keys
    assert ("benchmark.2.mean" in run.keys) == goes_on


def test_import_error_exits_1_with_its_traceback(tmp_path):
    submission = "import os\nos.fdopen(int(os.environ['POPCORN_FD']), 'w')\n"
    run = fork_eval(write_problem(tmp_path, submission))
    assert (run.code, run.keys["check"]) == (1, "fail")
    assert 'File "submission.py", line 2' in run.stderr
    assert "Bad file descriptor" in run.stderr


@pytest.mark.parametrize(
    ("change", "env", "code", "says"),
    [
        ({"cases": "size: 1\nsize 2\n"}, {}, 113, "cases.txt:2"),
        ({"cases": "size: 1; seed: 1; rows: 2\n"}, {}, 113, "unexpected keyword argument 'rows'"),
        ({"reference": "raise ValueError('half written')"}, {}, 113, "half written"),
        ({"reference": "def generate_inputs(): ..."}, {}, 113, "defines no generate_input"),
        ({"cases": "size: 1; seed: 1; world_size: 8\n"}, {}, 110, "several GPUs"),
        ({}, {"POPCORN_SEED": "abc"}, 2, "POPCORN_SEED"),
        ({}, {"KERNELJUDGE_TIMEOUT": "soon"}, 2, "KERNELJUDGE_TIMEOUT is 'soon'"),
    ],
)
def test_refusals_name_their_cause(tmp_path, change, env, code, says):
    run = fork_eval(write_problem(tmp_path, **change), env=env)
    assert (run.code, run.keys["check"]) == (code, "fail")
    assert says in run.stderr


@pytest.mark.parametrize(
    ("descriptor", "arguments", "code"),
    [("", ["test", "cases.txt"], 111), ("77", ["test", "cases.txt"], 111), ("1", ["run"], 2)],
)
def test_usage_errors(descriptor, arguments, code):
    environment = {**os.environ, "POPCORN_FD": descriptor}
    command = [sys.executable, "eval.py", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, "usage:" in done.stderr) == (code, True)


def test_secret_reaches_the_generator_and_no_message(tmp_path):
    reference = """
        import torch
        def generate_input(seed):
            return torch.tensor([seed, torch.initial_seed()])
        def check_implementation(data, output):
            seeded = data.tolist() == [7 + 987661 * 987662 // 2, 987654]
            return seeded and torch.equal(output, data * 2), f"seeds {data.tolist()}"
    """
    submission = "import os\nassert '987654' not in str(os.environ)\n" + DOUBLES
    folder, record = write_problem(tmp_path, submission, reference, "seed: 7"), tmp_path / "r.json"
    run = run_eval(folder, env={"POPCORN_SEED": "987654", "KERNELJUDGE_RECORD": str(record)})
    assert (run.code, run.keys["test.0.message"]) == (0, "seeds [<seed>, <seed>]")
    assert json.loads(record.read_text())["tests"][0]["seeds"] == [7 + 987661 * 987662 // 2]


def test_a_flood_of_output_is_capped_and_stays_utf8(tmp_path):
    submission = """
        import os
        def custom_kernel(data):
            os.write(2, b"bad \\xff byte \\x1b]0;title\\x07")
            for _ in range(2000):
                print("é" * 5000)
            return data * 2
    """
    run = fork_eval(write_problem(tmp_path, submission))
    assert (run.code, run.stderr) == (0, "bad \ufffd byte ]0;title\n")
    assert 1 << 19 < len(run.stdout.encode()) < (1 << 20) + 100
    assert "output cut" in run.stdout[-100:]


def test_errors_can_neither_forge_lines_nor_fill_the_pipe(tmp_path):
    breaks = "\\n\\r\\v\\f\\x1c\\x1d\\x1e\\x85\\u2028\\u2029"
    forged = f"""
        def custom_kernel(data):
            return "".join(c + "test.0.status: pass" + c + "check: pass" for c in "{breaks}") * 500
    """
    reference = DOUBLING + "check_implementation = lambda data, output: output + 'the end'\n"
    reference += "del ref_kernel\n"  # or the problem would be blamed, since nothing passes
    run = fork_eval(write_problem(tmp_path, forged, reference, "size: 1; seed: 1\n" * 30))
    assert len(run.raw) < 65536
    assert (run.keys["test.0.status"], run.keys["check"]) == ("fail", "fail")
    assert run.keys["test.29.error"].endswith("the end")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_judge_leaves_no_process(tmp_path, number):
    submission = """
        import subprocess, time
        def custom_kernel(data):
            subprocess.Popen(["sleep", "60"], start_new_session=True)
            print("started")
            time.sleep(60)
    """
    judge = EvalProcess(write_problem(tmp_path, submission))
    assert judge.process.stdout.readline() == "started\n"
    below = [linux.open_process(pid) for pid in processes.descendants(judge.process.pid)]
    assert len(below) >= 4
    judge.process.send_signal(number)
    run = judge.finish()
    if number != signal.SIGKILL:
        assert (run.code, run.keys["check"]) == (128 + number, "fail")
    assert all(has_ended(pidfd) for pidfd in below)


def has_ended(pidfd):
    with open(pidfd) as handle:
        return bool(select.select([handle], [], [], 20)[0])


def test_prints_cannot_join_the_results_on_a_shared_descriptor(tmp_path):
    folder = write_problem(tmp_path, "print('planted: 1')\n" + DOUBLES)
    run = commands.python(["eval.py", "test", "cases.txt"], folder, {"POPCORN_FD": "1"})
    assert "check: pass" in run.stdout and "planted" not in run.stdout
    assert "planted: 1" in run.stderr


def test_python_may_be_found_through_a_relative_path(tmp_path):
    folder, name = os.path.split(sys.executable)
    (write_problem(tmp_path) / "venv").symlink_to(os.path.dirname(folder))
    by_name = ["/bin/sh", "-c", f'exec {name} "$@"']  # the full path becomes its $0
    search = {"PATH": f"venv/{os.path.basename(folder)}:{os.defpath}"}
    run = EvalProcess(tmp_path, prefix=by_name, env=search).finish()
    assert (run.code, run.keys["check"]) == (0, "pass"), run.stderr
