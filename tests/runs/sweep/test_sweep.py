"""`kerneljudge sweep` of a submission, through real judges and workers."""

import csv
import json
import signal
import subprocess
import sys

import pytest

import commands
from executor_support import wait_until
from kerneljudge.tools.scaffold import write_problem

COMMAND = [sys.executable, "-m", "kerneljudge", "sweep"]
KERNEL = """
import ctypes, time
from kerneljudge import param

HOW = param("HOW", "fast")
if HOW == "unbuildable":
    raise ValueError("the tile is too large")

def custom_kernel(data):
    a, b = data
    if HOW == "crash" and len(a) == 8:
        ctypes.string_at(0)
    if HOW == "hang" and len(a) == 8:
        time.sleep(600)
    if HOW == "slow":
        time.sleep(0.05)
    return a + b + (HOW == "wrong")
"""
CASES = "size: 8; seed: 1\nsize: 16; seed: 2\n"
USUAL = ["demo", "kernel.py", "--cases", "cases.txt", "--workers", "2", "--budget", "0.02"]
EVERY_WAY = ["--grid", "HOW=hang,fast,slow,unbuildable,crash,wrong", "--timeout", "3"]


@pytest.fixture(scope="module", autouse=True)
def no_gpu():
    """On a GPU, a call that sleeps is queued, and is no slower."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


def sweep(folder, *arguments):
    return commands.kerneljudge("sweep", *arguments, cwd=folder)


def record_of(folder, *arguments, code=0):
    done = sweep(folder, *arguments, "--json", "-")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def write_files(folder, kernel=KERNEL):
    write_problem(folder / "demo")
    with (folder / "demo" / "reference.py").open("a") as reference:
        reference.write("\ndef count_flops(size, **_):\n    return size * 10**6\n")
    (folder / "kernel.py").write_text(kernel)
    (folder / "cases.txt").write_text(CASES)
    return folder


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("sweep"))
    files = ["--csv", "rows.csv", "--json", "record.json", "--html", "map.html", "--log", "log"]
    done = sweep(folder, *USUAL, *EVERY_WAY, *files)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_every_configuration_gets_its_status_and_the_best_wins(swept):
    folder, done = swept
    with (folder / "rows.csv").open() as file:
        rows = list(csv.DictReader(file))
    statuses = {row["HOW"]: [] for row in rows}
    for row in rows:
        statuses[row["HOW"]].append(row["status"])
    assert statuses == {
        "hang": ["timeout", "pass"],
        "fast": ["pass", "pass"],
        "slow": ["pass", "pass"],
        "unbuildable": ["build-failed", "build-failed"],
        "crash": ["crash", "pass"],
        "wrong": ["wrong-answer", "wrong-answer"],
    }
    (best,) = [row for row in rows if (row["best"], row["case"]) == ("true", "0")]
    assert (best["HOW"], best["remeasured"]) == ("fast", "true")
    assert float(best["tflops"]) == pytest.approx(8e3 / float(best["time_ns"]), rel=0.01)
    assert all(float(row["time_ns"]) > 4.5e7 for row in rows if row["HOW"] == "slow")

    assert "HOW=unbuildable: import-error: ValueError: the tile is too large" in done.stdout
    assert "To test the winner: kerneljudge test " in done.stdout
    assert " --param HOW=fast\n" in done.stdout
    assert "6 configurations run in" in done.stdout
    assert "timing 1/6, about 0:" in done.stderr
    assert "SIGSEGV" in (folder / "log").read_text()
    assert (folder / "map.html").read_text().count('class="timed best"') == 3


def test_the_same_command_runs_nothing_and_imports_no_torch(swept):
    folder, _ = swept
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *USUAL, *EVERY_WAY, "--json", "-"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    again, first = json.loads(done.stdout), json.loads((folder / "record.json").read_text())
    assert (again["measured"], again["rows"], again["best"]) == (0, first["rows"], first["best"])
    assert " jinja2\n" in done.stderr and " torch\n" not in done.stderr


def test_a_changed_source_has_no_old_rows_and_no_winner_is_a_failure(swept):
    folder, _ = swept
    (folder / "edited.py").write_text(KERNEL.replace("a + b", "a - b"))
    arguments = ["demo", "edited.py", *USUAL[2:], "--grid", "HOW=fast", "--compile-only"]
    record = record_of(folder, *arguments, code=112)
    assert ({row["status"] for row in record["rows"]}, record["best"]) == ({"wrong-answer"}, [])


def test_ctrl_c_keeps_the_finished_rows(tmp_path):
    folder = write_files(tmp_path, KERNEL + "# interrupted\n")
    arguments = [*USUAL, "--case", "0", "--grid", "HOW=fast,hang", "--grid", "how=1"]
    with subprocess.Popen(
        [*COMMAND, *arguments, "--timeout", "500", "--json", "-"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as running:
        try:
            assert "did you mean HOW?" in running.stderr.readline()
            assert any(line.startswith("timing 1/2") for line in running.stderr)
            running.send_signal(signal.SIGINT)
            stdout, _ = running.communicate(timeout=60)
        finally:
            running.kill()
    record = json.loads(stdout)
    assert (running.returncode, record["failure"]["reason"]) == (130, "interrupted")
    assert [(row["params"]["HOW"], row["status"]) for row in record["rows"]] == [("fast", "pass")]
    resumed = record_of(folder, *arguments, "--where", "HOW != 'hang'", "--compile-only")
    assert (resumed["measured"], resumed["rows"]) == (0, record["rows"])


def test_a_killed_sweep_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*COMMAND, *USUAL, "--grid", "HOW=hang"]
    with subprocess.Popen(command, cwd=write_files(tmp_path), stderr=subprocess.PIPE) as running:
        first = running.stderr.readline()
        running.kill()
    assert first.startswith(b"timing 0/1")
    wait_until(lambda: not any(path.is_dir() for path in tmp_path.glob("kerneljudge-*")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--grid", "A=1"], "name a PROBLEM"),
        ([*USUAL, "--grid", "A=1", "--csv", "kernel.py"], "one that this run uses"),
        ([*USUAL, "--grid", "A=1", "--html", "no/map.html"], "can be written"),
        ([*USUAL, "--grid", "A=1", "--device", "Z9"], "no such device"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(swept, arguments, cause):
    done = sweep(swept[0], *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
