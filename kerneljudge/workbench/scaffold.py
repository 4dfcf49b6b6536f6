"""Writes the problem that `kerneljudge new` starts an author with."""

import errno
import shutil
from pathlib import Path

TEMPLATE = Path(__file__).parent / "template"


def write_problem(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise OSError(errno.ENOTEMPTY, "the folder is not empty; choose another name")
    for source in TEMPLATE.iterdir():
        if source.is_file():
            shutil.copyfile(source, folder / source.name)
