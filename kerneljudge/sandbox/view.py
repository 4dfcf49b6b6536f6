"""Which of the host's files a worker may read: Python, compilers, drivers and nothing else."""

import contextlib
import ctypes
import glob
import os
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kerneljudge.sandbox import rocm
from kerneljudge.sandbox.libraries import PACKAGE, PYTHON

BYTECODE_MARK = "libraries-only"

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/nix/store"),
    *("/etc/ld.so.*", "/etc/alternatives", "/etc/python3*", "/etc/localtime", "/etc/os-release"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/nvidia"),
)
PLAIN_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_GPU_DEVICES = ("/dev/nvidia*", "/dev/dxg")
_ROCM_DEVICES = ("/dev/kfd", "/dev/dri/renderD*")
_ROCM_FOLDERS = ("/opt/rocm*", "/opt/amdgpu")
_TOOLS = ("nvcc", "hipcc", "ptxas", "cc", "c++", "gcc", "g++", "ninja")
# A worker gets these variables, and may read the folders that they name.
PATH_VARIABLES = (
    *("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("CUDA_HOME", "CUDA_PATH", "CUTLASS_PATH", "CUTLASS_DIR", "MATHDX_HOME"),
    *("ROCM_HOME", "ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH"),
)
_ENVIRONMENT_PARTS = ("bin", "lib", "lib64", "include", "share", "etc", "pyvenv.cfg")
_MADE_ANEW = ("proc", "dev", "run", "sandbox")  # at the top of a worker's own root
_MAX_LINKS = 40


@dataclass
class View:
    readable: list[str] = field(default_factory=list)  # real paths, none inside another
    listable: list[str] = field(default_factory=list)  # folders of which only a part is readable
    links: dict[str, str] = field(default_factory=dict)  # the symbolic links that lead to them
    devices: list[str] = field(default_factory=list)
    is_whole: bool = False  # no file is hidden


def _create_gpu_nodes() -> None:
    """After a boot the driver makes some of its device files only on first use."""
    if os.path.exists("/proc/driver/nvidia") and not os.path.exists("/dev/nvidia-uvm"):
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcuda.so.1").cuInit(0)


def shared_bytecode() -> str | None:
    """Our bytecode cache, if it is in use. A user's own cache could hold private code."""
    folder = sys.pycache_prefix
    return folder if folder and os.path.exists(os.path.join(folder, BYTECODE_MARK)) else None


def build_view(extra: Iterable[str], private: Iterable[Path], *, whole: bool = False) -> View:
    """All that Python and the compilers need, and `extra`, less everything under `private`."""
    system = _SYSTEM + _ROCM_FOLDERS * rocm.is_used()
    wanted = [path for pattern in system for path in glob.glob(pattern)]
    wanted += [PYTHON, sys.base_prefix, shared_bytecode() or "", *extra]
    for name in PATH_VARIABLES:
        wanted += os.environ.get(name, "").split(os.pathsep)
    # A virtual environment may be made in a project's own folder, so only its parts are shown.
    wanted += [os.path.join(sys.prefix, part) for part in _ENVIRONMENT_PARTS]
    for tool in filter(None, map(shutil.which, _TOOLS)):
        wanted += {tool, installation(tool)} - {os.path.realpath(sys.prefix)}
    too_wide = {"/", "/tmp", "/home", os.path.realpath(os.path.expanduser("~"))}
    if whole:
        wanted += [f"/{name}" for name in os.listdir("/") if name not in _MADE_ANEW]
        too_wide, private = {"/"}, ()

    view = View(is_whole=whole)
    hidden = [os.path.realpath(path) for path in private]
    # A private folder may hold a virtual environment; only its other contents stay hidden.
    roots = {_follow(path, view.links) for path in wanted if os.path.isabs(path)} - too_wide
    for root in sorted(filter(os.path.exists, roots | {str(PACKAGE)})):
        if not _is_under(root, view.readable):
            _expose(root, hidden, view)
    view.links = {at: to for at, to in view.links.items() if not _is_under(at, view.readable)}
    _create_gpu_nodes()
    patterns = PLAIN_DEVICES + _GPU_DEVICES + _ROCM_DEVICES * rocm.is_used()
    view.devices = [path for pattern in patterns for path in glob.glob(pattern)]
    return view


def installation(tool: str) -> str:
    """The tree that a compiler keeps its own files in, unless that is a dot-folder of a home."""
    real = Path(tool).resolve()
    prefix = real.parent.parent
    return str(prefix if real.parent.name == "bin" and not prefix.name.startswith(".") else real)


def _is_under(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder + "/") for folder in folders)


def _expose(path: str, hidden: list[str], view: View) -> None:
    if path in hidden:
        return
    if os.path.islink(path):
        view.links[path] = os.readlink(path)
    elif any(_is_under(secret, [path]) for secret in hidden):
        view.listable.append(path)
        for name in os.listdir(path):
            if not name.startswith("."):
                _expose(os.path.join(path, name), hidden, view)
    else:
        view.readable.append(path)


def _follow(path: str, links: dict[str, str]) -> str:
    """Like realpath, and notes each link on the way."""
    real, pending, hops = "/", path.split("/"), 0
    while pending and hops < _MAX_LINKS:
        step = os.path.normpath(os.path.join(real, pending.pop(0)))
        if os.path.islink(step):
            links[step] = os.readlink(step)
            pending[:0] = os.path.join(real, links[step]).split("/")
            real, hops = "/", hops + 1
        else:
            real = step
    return real
