"""Opens the executor that a command's options ask for."""

from collections.abc import Sequence

from kerneljudge.errors import UsageError
from kerneljudge.executors.base import Executor
from kerneljudge.executors.local import LocalExecutor


def open_executor(
    *,
    ray: str | None = None,
    gpus: Sequence[int] | None = None,
    jobs_per_device: int = 1,
    keep_ready: bool = False,
) -> Executor:
    """Jobs that share a device can be checked, but not timed. `keep_ready` is local only."""
    if ray is None:
        return LocalExecutor(gpus, jobs_per_device, keep_ready)
    if gpus:
        raise UsageError("--ray uses the cluster's GPUs, so none of this machine's can be chosen")
    try:
        from kerneljudge.executors.cluster import RayExecutor
    except ImportError as error:
        raise UsageError(f"--ray needs the extra `ray`: pip install '.[ray]' ({error})") from None
    return RayExecutor(ray, jobs_per_device)
