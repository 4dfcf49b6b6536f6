"""The judge's handle on one worker: starts it, talks to it, and explains its death."""

import contextlib
import json
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import types
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.process import BaseProcess
from typing import Any

from kerneljudge.errors import Fault, MachineFault, ProblemFault, Reason, SubmissionFault
from kerneljudge.sandbox import forks, processes, stack, supervisor
from kerneljudge.sandbox.logs import Log, Relay
from kerneljudge.sandbox.policy import MAX_PROCESSES, Policy
from kerneljudge.wire.channel import ChannelClosed, JudgeEnd, Reply, malformed
from kerneljudge.wire.messages import EntryPoint, Load, Preload, Wake, WriteFiles

START_TIMEOUT_S = 150.0
_EXIT_TIMEOUT_S = 5.0
_TEARDOWN_TIMEOUT_S = 30.0
_WORKER_REASONS = (Reason.OUT_OF_MEMORY, Reason.BAD_OUTPUT)
_SPAWN = multiprocessing.get_context("spawn")
_SPAWN_LOCK = threading.Lock()


@contextlib.contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Spawn would run the caller's main script again in the supervisor, which needs none of it."""
    with _SPAWN_LOCK:
        main = sys.modules["__main__"]
        sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _spawn_supervisor(policy: Policy, ends: Sequence[Any]) -> BaseProcess:
    process = _SPAWN.Process(target=supervisor.supervise, args=(policy, *ends), daemon=True)
    with _main_module_hidden():
        process.start()
    return process


def _fork_supervisor(policy: Policy, ends: Sequence[Any]) -> forks.Fork:
    return forks.fork(
        supervisor.supervise_forked,
        policy,
        descriptors=[end.fileno() for end in ends],
        environment={"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": tempfile.gettempdir()},
    )


class StageLimit:
    """A time limit on all the cases of a stage together."""

    def __init__(self, seconds: float | None = None, origin: str = "") -> None:
        self.origin = origin  # the file that sets it
        self.seconds = seconds or math.inf
        self.end = time.monotonic() + self.seconds

    def is_over(self) -> bool:
        return time.monotonic() >= self.end

    def __str__(self) -> str:
        return f"the {self.seconds:g} s that {self.origin} allows this stage"


class Worker:
    """A failure before `load` is the machine's fault, and a later one is the submission's."""

    def __init__(self, policy: Policy, stdout: Log, stderr: Log, *, forked: bool) -> None:
        self.policy = policy
        self.stage = StageLimit()
        self._hostile = False
        self._awake = False
        self._timeout = START_TIMEOUT_S
        self._activity = "start-up"
        self._reports: dict[str, Any] = {}
        self._unread = b""
        self._control, their_control = socket.socketpair()
        channel, their_channel = socket.socketpair()
        (out, their_out), (err, their_err) = _SPAWN.Pipe(False), _SPAWN.Pipe(False)
        theirs = (their_control, their_channel, their_out, their_err)
        self._supervisor = (_fork_supervisor if forked else _spawn_supervisor)(policy, theirs)
        for end in theirs:
            end.close()
        self._channel = JudgeEnd(channel)
        self._relays = Relay(out, stdout), Relay(err, stderr)

    def protections(self) -> list[str]:
        if not self._await_report("protections", START_TIMEOUT_S):
            raise self._death()
        return list(self._reports["protections"])

    def process_tree(self) -> processes.ProcessTree:
        self.protections()
        for init in processes.children(self._supervisor.pid or 0):
            return processes.ProcessTree(init)
        raise self._death()

    def wake(self) -> None:
        if not self._awake:
            self._awake = True
            with contextlib.suppress(ChannelClosed):  # the next request reports the cause
                self._channel.send(Wake(), self.deadline())

    def send_files(self, policy: Policy) -> None:
        """Sends the policy's files to a worker that was started without any."""
        self.send(WriteFiles(dict(policy.files)))
        self.policy = policy

    def preload(self, modules: Iterable[str]) -> None:
        try:
            self.send(Preload(sorted(modules)))
            self.expect("preloaded", self.deadline())
        except MachineFault as fault:
            raise ProblemFault(
                Reason.BAD_INPUT,
                "the worker can't import the input's classes. It has only the problem's source "
                f"files, so define them in a module that reads no data.\n{fault.detail}",
            ) from None

    def load(self, entry_point: EntryPoint, timeout: float) -> None:
        self._hostile, self._timeout, self._activity = True, timeout, "importing the submission"
        self.send(Load(entry_point))
        self.expect("loaded", self.deadline())
        self._activity = entry_point.function

    def deadline(self) -> float:
        return min(time.monotonic() + self._timeout, self.stage.end)

    def send(self, message: object, fds: Sequence[int] = ()) -> None:
        try:
            self._channel.send(message, self.deadline(), fds)
        except TimeoutError:
            raise self._overtime() from None
        except ChannelClosed:
            raise self._death() from None

    def poll(self, kind: str, deadline: float) -> Reply | None:
        """The next message, which must be of this kind, or None at the deadline."""
        try:
            reply = self._channel.receive(deadline)
        except TimeoutError:
            return None
        except ChannelClosed:
            raise self._death() from None
        if reply.kind == "error":
            # The worker reports the reason and is untrusted, so only these are accepted.
            claimed = (known for known in _WORKER_REASONS if known == reply.text("reason"))
            raise self._fault(next(claimed, Reason.EXCEPTION), reply.text("text"))
        if reply.kind != kind:
            raise malformed(f"`{kind}` was due")
        return reply

    def expect(self, kind: str, deadline: float) -> Reply:
        if reply := self.poll(kind, deadline):
            return reply
        raise self._overtime()

    def last_output(self) -> str:
        """The end of what a worker that has failed, or its launcher, wrote to standard output."""
        if self._control.fileno() >= 0:
            self._channel.close()  # the worker then exits, and its launcher reports
            self._await_report("exit_code", _EXIT_TIMEOUT_S)
        self.close()
        return self._relays[0].tail

    def dismiss(self) -> None:
        """Starts the teardown, without waiting for it."""
        self._control.close()

    def close(self) -> None:
        """Returns once the worker and all its descendants are gone."""
        self.dismiss()
        self._supervisor.join(_TEARDOWN_TIMEOUT_S)
        if self._supervisor.is_alive() and (pid := self._supervisor.pid):
            processes.send_signal(processes.descendants(pid), signal.SIGKILL)
            self._supervisor.kill()
        self._channel.close()
        for relay in self._relays:
            relay.join(_EXIT_TIMEOUT_S)

    def _await_report(self, name: str, seconds: float) -> bool:
        with contextlib.suppress(OSError):
            self._control.settimeout(seconds)
            while name not in self._reports and (chunk := self._control.recv(1 << 16)):
                *lines, self._unread = (self._unread + chunk).split(b"\n")
                for line in lines:
                    self._reports.update(json.loads(line))
        return name in self._reports

    def _fault(self, reason: Reason, message: str) -> Fault:
        if self._hostile:
            return SubmissionFault(reason, message)
        cap = f"Its memory cap, KERNELJUDGE_MEMORY, is {self.policy.memory_bytes >> 20} MiB."
        return MachineFault(
            Reason.WORKER_START, f"the worker did not start: {message}\n{cap}", message
        )

    def _overtime(self) -> Fault:
        setting = " (KERNELJUDGE_TIMEOUT)" if self._hostile else ""
        message = f"{self._activity} timed out after {self._timeout:g} s{setting}"
        if self.stage.is_over():
            message = f"{self._activity} timed out: {self.stage} were used up"
        if self._hostile and not self.policy.launcher and self._supervisor.pid:
            message += stack.describe(self._supervisor.pid, self._relays[1])
        return self._fault(Reason.TIMEOUT, message)

    def _death(self) -> Fault:
        self._await_report("exit_code", _EXIT_TIMEOUT_S)
        self.close()
        limit, code = self._reports.get("limit"), self._reports.get("exit_code")
        if limit == "processes":
            return self._fault(Reason.PROCESS_LIMIT, f"it started over {MAX_PROCESSES} processes")
        if limit == "memory":
            cap = f"{self.policy.memory_bytes >> 20} MiB of host memory (KERNELJUDGE_MEMORY)"
            return self._fault(Reason.OUT_OF_MEMORY, f"it used over {cap}")
        if "failure" in self._reports:
            how = f"its sandbox failed with {self._reports['failure']}"
        elif code is None:
            how = "it closed its channel to the judge"
        elif code < 0:
            name = next((known.name for known in signal.Signals if known == -code), str(-code))
            how = f"it was killed by signal {name} ({signal.strsignal(-code)})"
        else:
            how = f"it ended with exit status {code}"
        last_words = self._relays[1].tail.strip()
        message = f"the worker died during {self._activity}: {how}"
        return self._fault(Reason.CRASH, f"{message}\n{last_words}" if last_words else message)
