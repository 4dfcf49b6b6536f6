"""The worker's main loop. The submission can rewrite all of it, so the judge relies on none."""

import contextlib
import faulthandler
import gc
import glob
import importlib
import os
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch

from kerneljudge.errors import Reason
from kerneljudge.tracebacks import authors_trace
from kerneljudge.wire import inputs, messages
from kerneljudge.wire.channel import ChannelClosed, WorkerEnd
from kerneljudge.wire.files import write_files
from kerneljudge.wire.gpu_memory import gpu_ran_out
from kerneljudge.wire.messages import PRIMED_FLAG, EntryPoint, Gate, RunRound, SetUp
from kerneljudge.wire.outputs import UnsupportedOutput
from kerneljudge.worker import building, failed_builds, kernels, probes, semaphores
from kerneljudge.worker.device import WorkerDevice
from kerneljudge.worker.freed_memory import FreedMemory
from kerneljudge.worker.kernels import Kernel, MissingKernel
from kerneljudge.worker.poisoning import poisoning, with_poisoning
from kerneljudge.worker.profiling import profiled
from kerneljudge.worker.round_outputs import RoundOutputs
from kerneljudge.worker.wall_device import WallWorkerDevice

_MAX_TRACEBACK_CHARACTERS = 8000
_LINGER_CYCLES = 1_000_000
_LIVE_SPIN_S = 0.5  # a virtual core that has slept often wakes up half again as slow


class Loop:
    def __init__(self, channel: WorkerEnd) -> None:
        self.channel = channel
        self.folder, self.pid = os.getcwd(), os.getpid()
        self.device: WorkerDevice
        self.poisoned = torch.device("cpu")  # a build loads the submission with no device attached
        self.entry_point: EntryPoint
        self.constants: list[torch.UntypedStorage] = []
        self.kernel: Kernel
        self.show_constants: kernels.SetUp
        self.after_call: Callable[[], None]
        self.host_ns = 0
        self.results: RoundOutputs | None = None
        self.freed = FreedMemory()

    def serve(self) -> None:
        while True:
            request, fds = self.channel.receive()
            match request:
                case messages.Wake():
                    # Whether this problem needs the GPU is not known yet; Attach reports a failure.
                    with contextlib.suppress(Exception):
                        if torch.cuda.is_available():
                            torch.zeros(1, device="cuda")
                case messages.WriteFiles(files):
                    write_files(files, Path(self.folder))
                case SetUp():
                    with self.reporting_errors():
                        self.set_up(request, fds)
                case RunRound():
                    # Work that waits behind a gate would never end, so that worker can't go on.
                    with self.reporting_errors(is_fatal=request.options.gate is Gate.GATED):
                        self.run_round(request, fds)
                case messages.Load(entry_point):
                    with poisoning(self.poisoned), kernels.watching_imports(self.folder) as imports:
                        self.load(entry_point)
                    self.channel.send("ok", **imports)
                case messages.Trim():
                    self.results = None
                    self.device.synchronize()
                    self.freed.empty_cache()
                    self.device.trim()
                    self.channel.send("ok", **self.device.holdings())
                case messages.MeasureLaunch():
                    self.channel.send("ok", launch_ns=self.device.launch_ns())
                case _:
                    self.prepare(request, fds)
                    self.channel.send("ok")
            for descriptor in fds:
                os.close(descriptor)

    def prepare(self, request: object, fds: list[int]) -> None:
        """An error in one of these steps ends the worker."""
        match request:
            case messages.Attach():
                self.device = open_device(request, fds[0])
                self.poisoned = self.device.device
            case messages.Preload(modules):
                sys.path.insert(0, self.folder)
                for name in modules:
                    importlib.import_module(name)
            case messages.DescribeGpu(name, capability):
                building.describe_gpu(name, capability)
            case messages.Rehearse():
                building.rehearse(self.kernel, self.show_constants, request)
            case messages.Precompile(generator, arguments):
                kernels.precompile(self.kernel, self.show_constants, generator, arguments)

    def load(self, entry_point: EntryPoint) -> None:
        # A build that was killed leaves a lock, for which torch would wait for ever.
        for lock in glob.glob(os.environ["TORCH_EXTENSIONS_DIR"] + "/*/lock"):
            os.unlink(lock)
        if hasattr(self, "device"):
            failed_builds.repeat()
        else:  # this is a build
            failed_builds.note()
        is_first, self.entry_point = not hasattr(self, "entry_point"), entry_point
        self.kernel, self.show_constants = kernels.load(entry_point)
        if is_first:  # or a worker that loads one function after another would keep them all
            gc.freeze()  # keeps later collections short

    def set_up(self, request: SetUp, fds: list[int]) -> None:
        self.device.grow_arena(request.arena_growth, fds)
        self.constants = [self.device.storage(region) for region in request.layout.regions]
        self.device.fetch()
        with poisoning(self.poisoned):
            self.show_constants(inputs.unpack(request.layout.skeleton, self.constants))
        self.device.synchronize()
        self.channel.send("ok")

    @contextlib.contextmanager
    def reporting_errors(self, *, is_fatal: bool = False) -> Iterator[None]:
        """The judge decides whether a worker that has reported an error is used again."""
        try:
            yield
        except Exception as error:
            if is_fatal or os.getpid() != self.pid:
                raise
            gc.enable()
            self.report(error)

    def run_round(self, request: RunRound, fds: list[int]) -> None:
        device, options = self.device, request.options
        self.results = None  # frees the last outputs, so that the next take the same addresses
        device.grow_arena(request.arena_growth, fds)
        device.prepare(request)
        batch = [
            inputs.unpack(skeleton, [*self.constants, *map(device.storage, regions)])
            for skeleton, regions in request.layouts
        ]
        results = self.results = RoundOutputs(device, options.copy_outputs)
        findings: dict[str, Any] = {}
        kernel = probes.for_calibration(options.probe, device) if options.probe else self.kernel
        if options.separate_inputs:
            kernel = with_own_memory(kernel)
        if options.poison:
            kernel = with_poisoning(kernel, device.device)
        if options.profiler:
            kernel = profiled(kernel, self.entry_point.function, options.profiler, device, findings)

        is_gated, is_live = options.gate is Gate.GATED, options.gate is Gate.LIVE
        # Live calls follow each other as in a plain loop, since the host's time counts.
        joins_each = options.copy_outputs or (is_gated and not options.early_done)
        self.after_call = device.join_streams if joins_each else lambda: None
        self.host_ns = 0
        self.freed.begin_round(allocate_again=options.free_cache and (options.timed or is_gated))

        gc.disable()
        if options.primed:
            self.channel.send("ready")
        for _ in range(options.primed):
            output = kernel(batch.pop(0))
            device.join_streams()
            results.add_untimed(output)
            device.synchronize()
        if is_gated:
            device.queue_gate(request.tick, with_kernel=not options.early_done)
        elif is_live:
            device.queue_arrival(request.tick)
        if options.primed:
            device.host.set_flag(PRIMED_FLAG, request.tick)
        else:
            self.channel.send("ready")
        if is_live and not options.early_done:
            device.await_arrival(request.tick)
        elif not is_gated:
            device.await_go(request.tick)
        self.make_calls(kernel, batch, results)
        if is_gated and not options.early_done:
            device.queue_done(request.tick)
        elif is_live and not options.early_done:
            device.set_done(request.tick)
        elif not is_gated:
            if is_live:
                device.set_done_early(request.tick)
            device.join_streams()  # before any output is copied
        if options.probe == "linger":
            device.spin(_LINGER_CYCLES)  # the judge's clock must notice work after `done`
        if device.delivers_outputs:
            device.deliver(request.tick, results.share_all)
        self.channel.send("returned")
        self.channel.send("outputs", **results.describe())
        if is_gated and options.early_done:
            device.set_done_early(request.tick)
        gc.enable()
        device.synchronize()
        if options.free_cache and not options.timed:  # the judge needs room for the outputs
            self.freed.empty_cache()
        self.channel.send("finished", host_ns=self.host_ns, **findings, **device.holdings())
        has_host_time = is_live and options.timed
        self.channel.spin_until_readable(_LIVE_SPIN_S if has_host_time else device.idle_spin_s)

    def make_calls(self, kernel: Kernel, batch: list[Any], results: RoundOutputs) -> None:
        for data in batch:
            began = perf_counter_ns()
            output = kernel(data)
            self.host_ns += perf_counter_ns() - began
            self.after_call()
            results.add(output)

    def report(self, error: BaseException) -> None:
        if isinstance(error, UnsupportedOutput | MissingKernel):
            self.channel.send("error", reason=Reason.BAD_OUTPUT, text=str(error))
            return
        text = "".join(authors_trace(error).format()).replace(self.folder + "/", "").rstrip()
        if len(text) > _MAX_TRACEBACK_CHARACTERS:
            half = _MAX_TRACEBACK_CHARACTERS // 2
            text = f"{text[:half]}\n[...]\n{text[-half:]}"
        exhausted = isinstance(error, MemoryError) or gpu_ran_out(error)
        reason = (
            Reason.OUT_OF_MEMORY
            if exhausted or "can't allocate memory" in text
            else Reason.EXCEPTION
        )
        self.channel.send("error", reason=reason, text=text)


def with_own_memory(kernel: Kernel) -> Kernel:
    return lambda data: kernel(inputs.deep_copy(data))


def open_device(request: messages.Attach, host_descriptor: int) -> WorkerDevice:
    device = torch.device(request.device)
    if request.on_wall_clock:
        return WallWorkerDevice(device, host_descriptor)
    if device.type == "cuda":
        from kerneljudge.worker.cuda_device import CudaWorkerDevice

        return CudaWorkerDevice(device, host_descriptor)
    return WorkerDevice(device, host_descriptor)


def serve(channel: socket.socket) -> None:
    faulthandler.enable()
    semaphores.provide()
    loop = Loop(WorkerEnd(channel))
    try:
        loop.serve()
    except ChannelClosed:
        pass
    except BaseException as error:
        if os.getpid() == loop.pid:  # a forked child of the submission must not report
            loop.report(error)
    finally:
        os._exit(1)  # no waiting for the submission's threads, or for a GPU that is stuck
