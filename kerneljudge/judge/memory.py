"""When the judge runs out of GPU memory: makes room, or finds who took it."""

import torch

from kerneljudge.faults import Fault, MachineFault, SubmissionFault
from kerneljudge.judge.seat import Seat

_HOGGED_SHARE = 0.5


def make_room(seat: Seat) -> bool:
    """Each process keeps its freed memory cached. Whether giving that up is still worth a try."""
    if not seat.is_taken or seat.memory_is_tight:
        return False
    seat.memory_is_tight = True
    seat.trim()
    return True


def blame(seat: Seat, message: str) -> Fault:
    """Ends the worker, to see how much it held."""
    if seat.is_taken and torch.cuda.is_initialized():
        before = torch.cuda.mem_get_info()[0]
        arena = seat.arena_bytes()
        seat.vacate()
        after, total = torch.cuda.mem_get_info()
        if (held := after - before - arena) > _HOGGED_SHARE * total:
            return SubmissionFault(
                "out-of-memory",
                f"the submission holds {held / 2**30:.1f} GiB of the GPU's {total / 2**30:.1f}, "
                "which leaves too little to check it",
            )
    return MachineFault("device", f"this case does not fit in memory:\n{message}")
