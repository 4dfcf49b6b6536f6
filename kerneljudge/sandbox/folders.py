"""A worker's folders: build caches and safe removal."""

import contextlib
import functools
import os
import subprocess
import time
from pathlib import Path

from kerneljudge.errors import UsageError

_CACHE_DAYS = 30


def remove_tree(path: str) -> None:
    """shutil.rmtree recurses, and so fails on a tree that was made deep or unreadable."""
    with contextlib.suppress(OSError):
        return os.rmdir(path)
    for command in (["chmod", "-R", "u+rwX", "--", path], ["rm", "-rf", "--", path]):
        with contextlib.suppress(OSError):
            subprocess.run(command, capture_output=True)
    return None


def alias_cache(root: Path, name: str, cache: str) -> None:
    """Makes `name` refer to `cache`, unless a cache of that name already holds a build."""
    entry = root.resolve() / "builds" / name
    with contextlib.suppress(OSError):  # the two caches then stay separate
        if entry.is_symlink() and not any(entry.glob("files/*/*")):
            entry.unlink()
        entry.symlink_to(Path(cache).parent.name)


def remove_cache(root: Path, name: str) -> None:
    remove_tree(str(root.resolve() / "builds" / name))


def open_cache(root: Path, name: str) -> str:
    """Returns an inner folder. The outer one, which no worker can touch, records the last use."""
    entry = root.resolve() / "builds" / name
    cache = entry.resolve() / "files"
    try:
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        cache.mkdir(parents=True, exist_ok=True)
        cache.chmod(0o755)
        os.utime(entry, follow_symlinks=False)
        os.utime(cache.parent)
    except OSError as error:
        raise UsageError(
            f"can't make the build cache {cache}: {error.strerror}. "
            "Set KERNELJUDGE_CACHE to a folder that you may write to."
        ) from None
    remove_unused(entry.parent)
    return str(cache)


@functools.cache  # a sweep opens a cache for each job, and may have thousands
def remove_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - entry.lstat().st_mtime > _CACHE_DAYS * 86400:
                remove_tree(str(entry))
