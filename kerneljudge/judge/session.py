"""One worker on one device, and the order of events in a round."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from kerneljudge.devices import host_memory
from kerneljudge.devices.base import Device, Placement, Window
from kerneljudge.devices.selection import open_device
from kerneljudge.wire.channel import Reply
from kerneljudge.wire.inputs import Packed
from kerneljudge.wire.messages import Attach, Gauge, Play, Style, Trim
from kerneljudge.wire.outputs import Outputs, parse_outputs
from kerneljudge.worker.pool import Worker

_PROMPT_ATTACH_S = 0.05
_QUEUE_PATIENCE_S = 0.05
_QUEUE_PATIENCE_PER_CALL_S = 0.0005


@dataclass(frozen=True)
class Round:
    calls: int
    input_bytes: int
    outputs: Outputs
    window: Window
    queued: bool  # all the calls were behind the gate before it opened
    on_time: bool  # the clock stopped at `done`, not at the reply after it
    waited_s: float  # for the worker, inside the window and out
    findings: Reply

    def values(self, classes: Mapping[str, type]) -> list[Any]:
        return self.outputs.build(self.window.tensors, classes)


class Session:
    def __init__(self, worker: Worker, device: torch.device) -> None:
        self.worker = worker
        self.device: Device = open_device(device, worker.process_tree)
        self._tick = 0
        self._previous: tuple[tuple[int, bool], Outputs] | None = None
        self._output_limit = 0
        self._waited = 0.0

    def attach(self, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is called if the worker is still starting."""
        self.worker.send(Attach(str(self.device.device)), [self.device.host_descriptor])
        if not self.worker.poll("attached", time.monotonic() + _PROMPT_ATTACH_S):
            meanwhile()
            self.worker.expect("attached", self.worker.deadline())
        host_memory.seal(self.device.host_descriptor)
        self.trim()

    def launch_ns(self) -> float:
        self.worker.send(Gauge())
        return float(self.worker.expect("gauged", self.worker.deadline()).fields["launch_ns"])

    def trim(self) -> None:
        self._previous = None
        self.device.trim()
        self.worker.send(Trim())
        self.worker.expect("trimmed", self.worker.deadline())
        self._output_limit = self.device.free_bytes() // 3

    def play(self, packed: list[Packed], style: Style) -> Round:
        return self.complete(self.announce(packed, style), style)

    def announce(self, packed: list[Packed], style: Style) -> Placement:
        """The worker can then prepare its calls, while the judge does other work."""
        device = self.device
        self._tick += 1
        self._waited = 0.0
        if style.frugal:
            device.trim()  # the generator's temporaries
        placement = device.place(packed)
        request = Play(
            self._tick, style, placement.layouts, placement.host_end, placement.arena_growth
        )
        try:
            self.worker.send(request, placement.descriptors)
        finally:
            for descriptor in placement.descriptors:
                os.close(descriptor)
        return placement

    def complete(self, placement: Placement, style: Style) -> Round:
        """After a fault the worker's state is unknown, and the session must be closed."""
        device, packed, calls = self.device, placement.packed, len(placement.packed)
        deadline = self.worker.deadline()
        self._expect("ready", deadline)

        patience = time.monotonic() + _QUEUE_PATIENCE_S + calls * _QUEUE_PATIENCE_PER_CALL_S
        queued = style.gate == "gated" and bool(self.worker.poll("returned", patience))
        kind = calls, style.copy_outputs
        last = self._previous[1] if self._previous and self._previous[0] == kind else None
        outputs = self._read_outputs(calls, last, deadline) if queued else None
        # The description is fixed before the clock starts, or paid for. One that came after `done`
        # could itself carry the answer, in a scalar or in the choice of an offset.
        expected = outputs or last
        if expected and not self._can_expect(expected, style):
            expected = None

        device.start(placement, self._tick, style.gate, expected, queued)
        if outputs is None:
            if expected:
                device.watch()
            self._expect("returned", deadline)
            device.calls_returned()
            outputs = self._read_outputs(calls, last, deadline)
        findings = self._expect("finished", deadline)
        window = device.finish(outputs)
        self._previous = kind, outputs
        size = sum(item.size for item in packed)
        return Round(
            calls, size, outputs, window, queued, outputs is expected, self._waited, findings
        )

    def close(self) -> None:
        self.worker.close()
        self.device.close()

    def _can_expect(self, outputs: Outputs, style: Style) -> bool:
        copied_after_done = outputs.copied and not style.copy_outputs
        if style.gate == "open" or style.frugal or copied_after_done:
            return False
        return self.device.can_expect(outputs)

    def _read_outputs(self, calls: int, last: Outputs | None, deadline: float) -> Outputs:
        reply = self._expect("outputs", deadline)
        if last and last.raw == reply.raw:
            return last
        return parse_outputs(reply, calls, self._output_limit, self.worker.policy.memory_bytes // 2)

    def _expect(self, kind: str, deadline: float) -> Reply:
        began = time.monotonic()
        reply = self.worker.expect(kind, deadline)
        self._waited += time.monotonic() - began
        return reply
