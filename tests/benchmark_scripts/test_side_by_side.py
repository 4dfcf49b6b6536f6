"""The comparison with another evaluator does not report figures that it knows to be skewed."""

import os
import subprocess
import sys

import pytest

from benchmarks import side_by_side
from support import ROOT

OWN = os.getpid()
STRANGERS = [2**22 + 1, 2**22 + 2, 2**22 + 3]  # above any real id


@pytest.mark.parametrize(
    ("listed", "shared"),
    [([OWN], False), ([OWN, STRANGERS[0]], True), (STRANGERS[:2], False), (STRANGERS, True)],
)
def test_a_tenant_is_known_by_its_id_or_in_a_container_by_the_count(monkeypatch, listed, shared):
    monkeypatch.setattr(side_by_side, "gpu_processes", lambda: listed)
    watch = side_by_side.ProcessWatch(OWN)
    watch.look()
    assert watch.saw_tenant == shared


def test_a_bytecode_folder_that_is_a_file_is_refused():
    command = ["-m", "benchmarks.side_by_side", "eval.py", "--peer-bytecode", "eval.py"]
    run = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, "can't keep bytecode in eval.py" in run.stderr) == (2, True)
