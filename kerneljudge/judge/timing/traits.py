"""The constants that timing assumes of each kind of device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    has_queue: bool  # whether calls can be queued before their inputs exist
    target_window_ns: float
    max_time_s: float  # after this much of a case's budget, more rounds are not worth it
    slack_share: float  # how much slower an honest call may be when it runs alone
    # How much two workers that run the same code differ, in every call.
    worker_offset_ns: float = 0.0
    worker_offset_share: float = 0.0


TRAITS = {
    # benchmarks/launch_cost.py measures the offset.
    "cuda": Traits(True, 1e6, 10.0, 0.04, worker_offset_ns=100.0),
    "cpu": Traits(False, 10e6, 2.0, 0.25, worker_offset_share=0.03),
}
