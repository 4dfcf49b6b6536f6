"""The constants that timing assumes of each kind of device. docs/timing.md explains them."""

from dataclasses import dataclass

WALL_GPU = "gpu-wall"  # the kind of a GPU under the wall clock; the others are named as in torch


@dataclass(frozen=True)
class Traits:
    is_gpu: bool
    has_queue: bool  # whether calls can be queued before their inputs exist
    live_window_ns: float  # how long a window of live calls should be
    smallest_batch: int
    max_time_s: float  # after this much of a case's budget, more rounds are not worth it
    # How much longer an honest call may take alone than in a batch: a fixed part and a share.
    cold_start_ns: float
    cold_start_share: float
    # How much two workers that run the same code differ, in every call.
    worker_offset_ns: float = 0.0
    worker_offset_share: float = 0.0
    solo_offset_ns: float = 0.0  # and in how long a lone call takes to start
    host_drift_ns: float = 0.0  # how much the host's part of a live call changes between runs
    host_drift_share: float = 0.0
    speed_drift_share: float = 0.0  # how much the device's own speed changes between runs


TRAITS = {
    "cuda": Traits(
        is_gpu=True,
        has_queue=True,
        live_window_ns=4e6,
        smallest_batch=2,
        max_time_s=10.0,
        cold_start_ns=6e3,
        cold_start_share=0.01,
        worker_offset_ns=100.0,
        worker_offset_share=0.002,
        solo_offset_ns=500.0,
        host_drift_ns=2e3,
        host_drift_share=0.01,
    ),
    WALL_GPU: Traits(
        is_gpu=True,
        has_queue=False,
        live_window_ns=10e6,
        smallest_batch=2,
        max_time_s=5.0,
        cold_start_ns=0.2e6,
        cold_start_share=0.15,
        worker_offset_share=0.02,
        host_drift_ns=2e3,
    ),
    "cpu": Traits(
        is_gpu=False,
        has_queue=False,
        live_window_ns=10e6,
        smallest_batch=8,
        max_time_s=2.0,
        cold_start_ns=0.2e6,
        cold_start_share=0.15,
        worker_offset_share=0.03,
        speed_drift_share=0.1,
    ),
}
