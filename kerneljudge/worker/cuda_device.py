"""The worker's end of a CUDA device."""

import os
import statistics
from time import perf_counter
from typing import cast

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire import driver, launch_cost
from kerneljudge.wire.driver import call
from kerneljudge.wire.gpu_memory import configure_allocator
from kerneljudge.wire.host_memory import aligned
from kerneljudge.wire.messages import BEGUN_FLAG, DONE_FLAG, FLAGS_BYTES, GO_FLAG, Region, RunRound
from kerneljudge.wire.outputs import ARENA, UnsupportedOutput, bytes_spanned
from kerneljudge.worker.device import Place, WorkerDevice

_LAUNCH_READINGS = 9
_OUTBOX_STEP = 32 << 20
_SWITCH_BEGUN_S = 25e-6
_IDENTITY = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID
_NO_TIMING = 2


class CudaWorkerDevice(WorkerDevice):
    idle_spin_s = 0.02  # a core that sleeps between rounds starts each call with cold caches

    def __init__(self, device: torch.device, host_descriptor: int) -> None:
        super().__init__(device, host_descriptor)
        torch.cuda.set_device(device)
        torch.cuda.synchronize()  # makes the context
        self._aside = torch.cuda.ExternalStream(int(driver.new_stream()))
        with torch.cuda.stream(self._aside):
            torch.cuda._sleep(1)  # loads the kernel now: a load behind a shut gate would block
        torch.cuda.synchronize()
        self._context = call(cu.cuCtxGetCurrent)
        self._joined = call(cu.cuEventCreate, _NO_TIMING)
        self._stream = cu.CUstream(0)
        self._flags = driver.map_host(self.host.address, FLAGS_BYTES)
        self._arena = driver.Arena(device.index)
        self._exports: dict[int, tuple[str, int] | None] = {}
        self._outbox, self._untimed_outbox = _Outbox(), _Outbox()
        self._seen_go, self._switch_begun = 0, 0.0
        self._has_given_allocator = any(name.endswith("_ALLOC_CONF") for name in os.environ)
        self.join_streams()  # fails here, as the machine's fault, on a driver that is too old

    def grow_arena(self, size: int, fds: list[int]) -> None:
        if size:
            self._arena.append(fds[0], size)

    def prepare(self, request: RunRound) -> None:
        super().prepare(request)
        if not (request.options.timed or self._has_given_allocator):
            # An import may have turned them on. They can't be shared, so outputs would be copied.
            configure_allocator(expandable_segments=False)
        self._outbox.rewind()
        self._untimed_outbox.rewind()
        self._stream = cu.CUstream(torch.cuda.current_stream(self.device).cuda_stream)

    def storage(self, region: Region) -> torch.UntypedStorage:
        if region.on_host:
            return super().storage(region)
        address = self._arena.base + region.offset
        storage = torch._C._construct_storage_from_data_pointer(address, self.device, region.size)
        return cast(torch.UntypedStorage, storage)

    def locate(self, tensor: torch.Tensor) -> Place | None:
        if tensor.device != self.device:
            return super().locate(tensor)
        return self._in_arena(tensor) or self._exported(tensor.data_ptr())

    def share(self, tensor: torch.Tensor) -> Place:
        if tensor.device != self.device:
            return super().share(tensor)
        if place := self._in_arena(tensor):
            return place
        self.has_copied = True
        return self._copy_to(self._outbox, tensor)

    def share_untimed(self, tensor: torch.Tensor) -> Place:
        if tensor.device != self.device or not tensor.numel():
            return self.share(tensor)
        return self._copy_to(self._untimed_outbox, tensor)

    def launch_ns(self) -> float:
        streams = [torch.cuda.current_stream()] * _LAUNCH_READINGS
        return statistics.median(launch_cost.costs_ns(streams, self.join_streams))

    def queue_gate(self, tick: int, *, with_kernel: bool) -> None:
        driver.wait_for(self._stream, self._flags + GO_FLAG, tick)
        if with_kernel:  # brings this context onto the GPU, even before a call launches one
            torch.cuda._sleep(1)

    def queue_arrival(self, tick: int) -> None:
        driver.wait_for(self._aside.cuda_stream, self._flags + GO_FLAG, tick)
        with torch.cuda.stream(self._aside):
            torch.cuda._sleep(1)
        driver.write(self._aside.cuda_stream, self._flags + BEGUN_FLAG, tick)

    def await_arrival(self, tick: int) -> None:
        while self.host.flag(BEGUN_FLAG) != tick:
            pass

    def holdings(self) -> dict[str, int]:
        return {"persisting_bytes": cu.cuCtxGetLimit(driver.PERSISTING_L2)[1] or 0}

    def join_streams(self) -> None:
        call(cu.cuCtxRecordEvent, self._context, self._joined)
        call(cu.cuStreamWaitEvent, self._stream, self._joined, 0)

    def queue_done(self, tick: int) -> None:
        driver.write(self._stream, self._flags + DONE_FLAG, tick)

    def await_go(self, tick: int) -> None:
        if self._seen_go != tick:
            super().await_go(tick)
            self._seen_go, self._switch_begun = tick, perf_counter() + _SWITCH_BEGUN_S

    def set_done(self, tick: int) -> None:
        status = cu.cuCtxSynchronize()[0]
        self.host.set_flag(DONE_FLAG, tick)
        if status != cu.CUresult.CUDA_SUCCESS:
            self.synchronize()  # raises it in torch's words

    def set_done_early(self, tick: int) -> None:
        self.await_go(tick)
        # Any sooner, and the GPU might go to the judge's closer before it comes to us.
        while perf_counter() < self._switch_begun:
            pass
        self.host.set_flag(DONE_FLAG, tick)

    def spin(self, cycles: int) -> None:
        torch.cuda._sleep(cycles)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def trim(self) -> None:
        self._outbox.free()
        self._untimed_outbox.free()
        self._exports.clear()
        torch.cuda.empty_cache()

    def _in_arena(self, tensor: torch.Tensor) -> Place | None:
        offset = tensor.data_ptr() - self._arena.base if tensor.numel() else 0
        return (ARENA, offset) if 0 <= offset < self._arena.capacity else None

    def _exported(self, address: int) -> Place | None:
        """Shares an allocation by IPC. The cache is by identity, since addresses are reused."""
        status, identity = cu.cuPointerGetAttribute(_IDENTITY, address)
        if status != cu.CUresult.CUDA_SUCCESS:
            return None
        if identity not in self._exports:
            try:
                base = int(call(cu.cuMemGetAddressRange, address)[0])
                self._exports[identity] = f"{identity}:{driver.export_allocation(base).hex()}", base
            except driver.DriverError:
                self._exports[identity] = None  # expandable segments, pools, managed memory
        export = self._exports[identity]
        return export and (export[0], address - export[1])

    def _copy_to(self, outbox: "_Outbox", tensor: torch.Tensor) -> Place:
        size = bytes_spanned(tensor)
        target = outbox.space(aligned(size))
        call(cu.cuMemcpyDtoDAsync, target, tensor.data_ptr(), size, self._stream)
        if place := self._exported(target):
            return place
        raise UnsupportedOutput("this GPU refuses to share memory between processes (CUDA IPC)")


class _Outbox:
    """Room for copies of outputs. The same requests get the same addresses each round."""

    def __init__(self) -> None:
        self._parts: list[tuple[int, int]] = []
        self.rewind()

    def rewind(self) -> None:
        self._part = self._used = 0

    def space(self, size: int) -> int:
        while True:
            if self._part == len(self._parts):
                capacity = aligned(max(1, size), _OUTBOX_STEP)
                self._parts.append((int(call(cu.cuMemAlloc, capacity)), capacity))
            base, capacity = self._parts[self._part]
            if self._used + size <= capacity:
                self._used += size
                return base + self._used - size
            self._part, self._used = self._part + 1, 0

    def free(self) -> None:
        while self._parts:
            call(cu.cuMemFree, self._parts.pop()[0])
