"""Which parts of Python's search path a worker may import from.

A folder on it may be a project, with its secrets and other people's answers. Of such a folder a
stranger gets only what installed distributions own.
"""

import contextlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse

PACKAGE = Path(__file__).resolve().parent.parent
PYTHON = os.path.abspath(sys.executable)  # it is relative if its folder on PATH is
_SITE_FOLDERS = {"site-packages", "dist-packages"}
_SYSTEM_FOLDERS = {"bin", "sbin", "lib", "lib64", "libexec", "include"}
_TOP_NAME = re.compile(r'^"?([^./,"\n][^/,"\n]*)', re.MULTILINE)  # of a path in a RECORD


def _search_path() -> list[str]:
    return [*dict.fromkeys(os.path.abspath(entry) for entry in sys.path if os.path.exists(entry))]


def import_path(private: Iterable[Path] = ()) -> list[str]:
    """This process's search path, without its script's folder and its working directory."""
    skipped = {path.resolve() for path in (*private, Path.cwd(), Path(sys.argv[0]).parent)}
    skipped.add(PACKAGE.parent)
    return [each for each in _search_path() if is_library(each) or _real(each) not in skipped]


def is_library(entry: str) -> bool:
    """Whether it holds nothing but Python's own modules or installed ones."""
    path, standard = _real(entry), _real(sysconfig.get_path("stdlib"))
    is_standard = standard in (path, path.parent) or path.match("lib*/python3*.zip")
    return is_standard or path.suffix == ".egg" or not _SITE_FOLDERS.isdisjoint(path.parts)


def installed(named: Iterable[str]) -> tuple[list[str], list[str]]:
    """A search path, and what may be read of it: distributions' files, and the `named` folders."""
    entries, folders = _search_path(), [_real(each) for each in named]
    owned: list[Path] = []
    for entry in map(Path, entries):
        if is_library(str(entry)) or any(map(_real(entry).is_relative_to, folders)):
            owned.append(entry)
        else:  # as after `pip install --target`
            owned += (each for info in _metadata(entry) for each in _owned(info, entry))
        owned += (each for info in entry.glob("*.dist-info") for each in _editable(info))
    # Our own package's folder is often a problem's too, so a worker imports it through a link.
    holders = {*map(str, owned), *(str(each.parent) for each in owned if _real(each) != PACKAGE)}
    owned += _finders_targets()
    return [entry for entry in entries if entry in holders], [*map(str, owned)]


def system_projects() -> list[Path]:
    """The projects on the search path that lie under /usr, which a worker could read whole."""
    paths = (_real(entry) for entry in _search_path() if not is_library(entry))
    return [
        path
        for path in paths
        if Path("/usr") in path.parents
        and _SYSTEM_FOLDERS.isdisjoint(path.parts)
        and not (path / "bin").exists()  # as /usr/local and a toolkit have
    ]


def _metadata(entry: Path) -> list[Path]:
    found = *entry.glob("*.dist-info"), *entry.glob("*.egg-info")
    return [info for info in found if info.stem.partition("-")[0] != PACKAGE.name]


def _owned(info: Path, folder: Path) -> list[Path]:
    names = set(_TOP_NAME.findall(_text(info / "RECORD"))) - {"__pycache__"}
    return [info, *(folder / name for name in sorted(names)), *_modules(info, folder)]


def _modules(info: Path, folder: Path) -> Iterator[Path]:
    """Those in `folder` that have a name which the distribution declares, or its own."""
    for name in _text(info / "top_level.txt").split() or [info.stem.partition("-")[0].lower()]:
        if name.isidentifier():
            forms = name, f"{name}.py", f"{name}.*so"
            yield from (each for form in forms for each in folder.glob(form))


def _editable(info: Path) -> Iterator[Path]:
    """An editable install's modules, in the folders that its .pth file adds."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        origin = json.loads(_text(info / "direct_url.json"))
        root = _real(unquote(urlparse(origin["url"]).path))
        names = _TOP_NAME.findall(_text(info / "RECORD")) if origin["dir_info"]["editable"] else []
        texts = (_text(info.parent / name) for name in names if name.endswith(".pth"))
        for line in "\n".join(texts).splitlines():
            folder = Path(os.path.abspath(info.parent / line))
            if os.path.isdir(folder):
                yield from _modules(info, folder)
                if _real(folder) != root:  # such as src/, which is there for its packages
                    yield from (each.parent for each in folder.glob("*/__init__.py"))


def _finders_targets() -> Iterator[Path]:
    """setuptools installs a flat layout as a module that maps each name to its place."""
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            for place in map(Path, getattr(module, "MAPPING", {}).values()):
                yield from (place, place.with_name(f"{place.name}.py"))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
