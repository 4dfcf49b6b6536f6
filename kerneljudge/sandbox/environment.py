"""The one rule for environment variables, on every way in.

A variable that can change what a library computes is the same in the judge, in its workers and in
the server that they are forked from. A stranger's worker gets no other.
"""

import os
import re
from collections.abc import Iterable, Mapping, MutableMapping

from kerneljudge.sandbox.libraries import PYTHON
from kerneljudge.sandbox.view import PATH_VARIABLES, shared_bytecode

BLOCKING = "CUDA_LAUNCH_BLOCKING"
_BLOCKING_IN_WORKERS = "KERNELJUDGE_WORKER_BLOCKING"
_CLOSED_DESCRIPTOR = "1000000"
_NAMES = (
    *PATH_VARIABLES,
    *("PATH", "LANG", "LC_ALL", "TZ", "CC", "CXX", "MAX_JOBS", "PYTHONHOME"),
    *("CUDA_VISIBLE_DEVICES", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"),
    *("TRITON_LIBCUDA_PATH", "TRITON_LIBHIP_PATH"),
)
_LIBRARY = re.compile(
    r"(CUDA|CUBLAS|CUBLASLT|CUDNN|NVIDIA_TF32|NVCC|TORCH|TORCHDYNAMO|TORCHINDUCTOR|PYTORCH|ATEN"
    r"|TRITON|HIP|HSA|ROCR|ROCBLAS|HIPBLASLT|MIOPEN|OMP|MKL|OPENBLAS|ONEDNN|DNNL)_"
)
# Memory from another allocator can't be shared, so each output would be copied, and timed.
_ALLOCATOR = re.compile(r"PYTORCH_(\w+_)?ALLOC_CONF|PYTORCH_NO_CUDA_MEMORY_CACHING")
_READ_AT_FIRST_USE = re.compile(r"CUDA_|(HIP|ROCR)_VISIBLE_DEVICES")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|AUTH|CREDENTIAL")


def is_passed(name: str, value: str = "") -> bool:
    """A library's path or address would lead out of the sandbox, so only its switches pass."""
    is_switch = _LIBRARY.match(name) and not _SECRET.search(name) and "/" not in value
    return name in _NAMES or bool(is_switch)


def named_variables(environment: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    return tuple(environment.get("KERNELJUDGE_ENV", "").replace(",", " ").split())


def worker_environment(
    named: Iterable[str] = (), callers: Mapping[str, str] | None = None
) -> dict[str, str]:
    """`named` variables pass whatever they hold. So do the `callers`, for a caller's own code."""
    given = {**(callers or {}), **{k: v for k, v in os.environ.items() if is_passed(k, v)}}
    environment = {name: value for name, value in given.items() if not _ALLOCATOR.match(name)}
    environment |= {name: os.environ[name] for name in named if name in os.environ}
    if environment.pop(BLOCKING, os.environ.get(_BLOCKING_IN_WORKERS, "")).strip() not in ("", "0"):
        environment[BLOCKING] = "1"
    if bytecode := shared_bytecode():
        environment["PYTHONPYCACHEPREFIX"] = bytecode
    search = [os.path.dirname(PYTHON), environment.get("PATH", os.defpath)]
    return {
        **environment,
        "PATH": os.pathsep.join(search),
        "USER": "worker",
        "POPCORN_FD": _CLOSED_DESCRIPTOR,  # popcorn's own tests expect it set, and closed
        "CUTE_DSL_DISABLE_FILE_CACHING": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # its pool would idle beside the timed calls
        # Freed memory is kept, or a CPU kernel's time would be mostly page faults.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
        "OMP_WAIT_POLICY": "PASSIVE",  # two spinning threads on one core stall for a whole slice
        "KINETO_LOG_LEVEL": "6",  # otherwise the profiler logs each start and stop
        "PYTHONUTF8": "1",
    }


def import_settings() -> dict[str, str]:
    """Those that a library may read as it is imported. A fork can't change them any more."""
    named = named_variables()
    return {
        name: value
        for name, value in worker_environment(named).items()
        if (name in named or _LIBRARY.match(name)) and not _READ_AT_FIRST_USE.match(name)
    }


def leave_blocking_to_workers(judges: MutableMapping[str, str]) -> None:
    """The judge queues kernels behind waits that it ends later, so its launches must not block."""
    if BLOCKING in judges:
        judges[_BLOCKING_IN_WORKERS] = judges.pop(BLOCKING)
