"""One submission's sandbox policy and workers. It imports no torch, so that they start first."""

from kerneljudge.judge.job import SUBMISSION, Job
from kerneljudge.worker.policy import make_policy
from kerneljudge.worker.pool import WorkerPool


class Entrant:
    def __init__(self, job: Job) -> None:
        self.pool = WorkerPool()
        self.policy = make_policy(
            job.files,
            private=[job.folder, *job.private],
            readable=job.settings.readable,
            cache_root=job.settings.cache,
            memory_bytes=job.settings.memory_bytes,
            under_ncu=job.under_ncu,
        )
        if SUBMISSION in job.files:
            self.pool.prestart(self.policy, 1)
