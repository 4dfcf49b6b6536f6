"""What a profiler or a debugger needs from the sandbox to watch a worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Isolation:
    """The protections to apply, where the host has them."""

    namespaces: bool = True
    separate_user: bool = True
    drop_capabilities: bool = True
    block_local_sockets: bool = True
    # Text that a warning or a refusal shows after the list of missing protections.
    remedy: str = "; allow user namespaces, or use Linux 6.12 or later with Landlock"


@dataclass(frozen=True)
class Instrument:
    name: str
    launcher: tuple[str, ...] = ()  # a command that starts the worker's Python
    environment: Mapping[str, str] = field(default_factory=dict)
    readable: tuple[str, ...] = ()
    isolation: Isolation = field(default_factory=Isolation)
    reads_sources_later: bool = False  # it reads them after the worker has ended
