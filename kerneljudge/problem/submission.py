"""A submission: its files, its entry point and how it is built."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from kerneljudge.params import Value
from kerneljudge.wire.messages import EntryPoint


@dataclass(frozen=True)
class Build:
    """A worker builds a submission by importing its entry point's module, in the sandbox.

    What that compiles is cached, and serves only the same files, parameters and author.
    """

    params: Mapping[str, Value] = field(default_factory=dict)  # what `kerneljudge.param` returns
    author: str = ""


@dataclass(frozen=True)
class Submission:
    files: Mapping[str, bytes]  # written beside the problem's sources in the worker's folder
    entry_point: EntryPoint
    build: Build = field(default_factory=Build)

    @property
    def sha256(self) -> str:
        """The hash of the entry point's file, which identifies the submission in reports."""
        return hashlib.sha256(self.files[f"{self.entry_point.module}.py"]).hexdigest()
