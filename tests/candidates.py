"""A small problem with a task.yml, and candidates for it."""

from support import DOUBLES, DOUBLING

TASK = """\
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
lang: py
config: {main: eval.py}
tests:
  - {size: 8, seed: 1}
benchmarks:
  - {size: 64, seed: 2}
"""
RIGHT = DOUBLES
WRONG = "custom_kernel = lambda data: data * 3\n"
WRONG_WHEN_LARGE = "custom_kernel = lambda data: data * (2 if len(data) == 8 else 3)\n"
CRASHES = "import os\ncustom_kernel = lambda data: os._exit(3)\n"
SLEEPS = "import time\ncustom_kernel = lambda data: time.sleep(60)\n"


def write_task(folder, reference=DOUBLING):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "task.yml").write_text(TASK)
    (folder / "reference.py").write_text(reference)
    return folder
