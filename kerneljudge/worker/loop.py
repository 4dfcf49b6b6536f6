"""The worker's main loop. The submission can rewrite all of it, so the judge relies on none."""

import contextlib
import faulthandler
import gc
import glob
import importlib
import os
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kerneljudge.devices.port import Port
from kerneljudge.wire import inputs
from kerneljudge.wire.channel import ChannelClosed, WorkerEnd
from kerneljudge.wire.messages import Attach, Furnish, Gauge, Load, Play, Preload, Trim, Wake
from kerneljudge.wire.outputs import UnsupportedOutput
from kerneljudge.worker.folders import write_files
from kerneljudge.worker.profiling import profiled
from kerneljudge.worker.results import Results

_MAX_TRACEBACK_CHARACTERS = 8000
_OWN_FRAMES = (os.path.dirname(os.path.dirname(__file__)), "<frozen ", importlib.__file__)


class MissingKernel(Exception):
    pass


class Loop:
    def __init__(self, channel: WorkerEnd) -> None:
        self.channel = channel
        self.folder = os.getcwd()
        self.port: Port
        self.kernel: Callable[[Any], Any]
        self.results: Results | None = None

    def serve(self) -> None:
        while True:
            request, fds = self.channel.receive()
            match request:
                case Wake():
                    # Whether this problem needs the GPU is not known yet; Attach reports a failure.
                    with contextlib.suppress(Exception):
                        if torch.cuda.is_available():
                            torch.zeros(1, device="cuda")
                case Furnish(files):
                    write_files(files, Path(self.folder))
                case Attach(device):
                    self.port = open_port(torch.device(device), fds[0])
                    self.channel.send("attached")
                case Gauge():
                    self.channel.send("gauged", launch_ns=self.port.launch_ns())
                case Preload(modules):
                    sys.path.insert(0, self.folder)
                    for name in modules:
                        importlib.import_module(name)
                    self.channel.send("preloaded")
                case Load():
                    self.load()
                    self.channel.send("loaded")
                case Trim():
                    self.results = None
                    self.port.trim()
                    self.channel.send("trimmed")
                case Play():
                    self.play_or_recover(request, fds)
            for descriptor in fds:
                os.close(descriptor)

    def load(self) -> None:
        # A build that was killed leaves a lock, for which torch would wait for ever.
        for lock in glob.glob(os.environ["TORCH_EXTENSIONS_DIR"] + "/*/lock"):
            os.unlink(lock)
        kernel = getattr(importlib.import_module("submission"), "custom_kernel", None)
        if not callable(kernel):
            raise MissingKernel("submission.py does not define a function custom_kernel(data)")
        self.kernel = kernel
        gc.freeze()  # keeps later collections short

    def play_or_recover(self, request: Play, fds: list[int]) -> None:
        pid = os.getpid()
        try:
            self.play(request, fds)
        except Exception as error:
            if not (request.style.forgiving and os.getpid() == pid and self.is_in_order()):
                raise
            gc.enable()
            self.report(error, recovered=True)

    def is_in_order(self) -> bool:
        try:
            self.port.synchronize()
        except RuntimeError:
            return False
        return True

    def play(self, request: Play, fds: list[int]) -> None:
        port, style = self.port, request.style
        self.results = None  # frees the last outputs, so that the next take the same addresses
        port.prepare(request, fds)
        batch = [
            inputs.unpack(skeleton, [port.storage(slot) for slot in slots])
            for skeleton, slots in request.layouts
        ]
        results = self.results = Results(port, style.copy_outputs)
        findings: dict[str, Any] = {}
        kernel = probe if style.probe else self.kernel
        if style.apart:
            kernel = with_own_memory(kernel)
        if style.profiler:
            kernel = profiled(kernel, style.profiler, port, findings)

        marked = style.probe in ("add", "linger")

        gc.disable()
        if style.gate != "open":
            port.queue_gate(request.tick)
        self.channel.send("ready")
        if style.gate != "gated":
            port.await_go(request.tick)
        if marked:
            port.mark()
        self.make_calls(kernel, batch, results)
        if marked:
            port.mark()
        if style.gate != "open":
            port.queue_done(request.tick)
        if style.probe == "linger":
            port.linger()
        self.channel.send("returned")
        self.channel.send("outputs", **results.describe())
        gc.enable()
        port.synchronize()
        if style.frugal:
            torch.cuda.empty_cache()
        if marked:
            findings["inside_ns"] = port.between_marks()
        self.channel.send("finished", **findings)

    def make_calls(self, kernel: Callable[[Any], Any], batch: list[Any], results: Results) -> None:
        for data in batch:
            output = kernel(data)
            self.port.join_streams()
            results.add(output)

    def report(self, error: BaseException, *, recovered: bool = False) -> None:
        if isinstance(error, UnsupportedOutput | MissingKernel):
            reason = "no-kernel" if isinstance(error, MissingKernel) else "bad-output"
            self.channel.send("error", reason=reason, text=str(error))
            return
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [
            frame for frame in trace.stack if not frame.filename.startswith(_OWN_FRAMES)
        ]
        text = "".join(trace.format()).replace(self.folder + "/", "").rstrip()
        if len(text) > _MAX_TRACEBACK_CHARACTERS:
            half = _MAX_TRACEBACK_CHARACTERS // 2
            text = f"{text[:half]}\n[...]\n{text[-half:]}"
        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
        reason = "out-of-memory" if exhausted or "can't allocate memory" in text else "exception"
        self.channel.send("error", reason=reason, text=text, recovered=recovered)


def probe(data: torch.Tensor) -> torch.Tensor:
    return data + 1


def with_own_memory(kernel: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda data: kernel(inputs.deep_copy(data))


def open_port(device: torch.device, host_descriptor: int) -> Port:
    if device.type == "cuda":
        from kerneljudge.devices.cuda_port import CudaPort

        return CudaPort(device, host_descriptor)
    return Port(device, host_descriptor)


def main() -> None:
    faulthandler.enable()
    descriptor, pid = int(sys.argv.pop()), os.getpid()
    os.set_inheritable(descriptor, False)
    loop = Loop(WorkerEnd(socket.socket(fileno=descriptor)))
    try:
        loop.serve()
    except ChannelClosed:
        pass
    except BaseException as error:
        if os.getpid() == pid:  # a child that the submission forked has nothing to tell the judge
            loop.report(error)
    finally:
        os._exit(1)  # no waiting for the submission's threads, or for a GPU that is stuck


if __name__ == "__main__":
    main()
