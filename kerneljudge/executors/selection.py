"""Opens the executor that a command's options ask for."""

from collections.abc import Sequence

from kerneljudge.errors import UsageError
from kerneljudge.executors.base import Executor
from kerneljudge.executors.local import LocalExecutor


def chosen_kind(kinds: Sequence[str], wanted: str | None) -> str:
    known = {kind.lower(): kind for kind in kinds}
    choices = ", ".join(known.values())
    if wanted is None and len(known) > 1:
        raise UsageError(f"there are several kinds of device ({choices}); pick one with --device")
    if wanted is not None and wanted.lower() not in known:
        raise UsageError(f"--device {wanted}: there is no such device here, only {choices}")
    return known[wanted.lower()] if wanted else kinds[0]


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
