"""Evaluates a job. This module imports no torch, so that the worker can start beside the judge."""

import contextlib
import hashlib
import platform
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import kerneljudge
from kerneljudge.devices.startup import import_torch
from kerneljudge.faults import Fault, Owner, internal_fault
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.job import SUBMISSION, TOOLS, Job
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.progress import Listener, Progress
from kerneljudge.judge.record import INTERRUPTED, Failure, Notice, Result
from kerneljudge.judge.statistics import rank_score
from kerneljudge.worker import linux
from kerneljudge.worker.policy import describe_gaps, missing_promises

if TYPE_CHECKING:
    from kerneljudge.judge.seat import Seat
    from kerneljudge.problem.reference import Problem

Program = Callable[[Job, "Problem", "Seat", Ledger, Progress], None]


def evaluate(job: Job, listener: Listener | None = None) -> Result:
    return Evaluation(job).run(listener)


class Evaluation:
    """Making one starts its worker, which leaves the GPU alone until `run`."""

    def __init__(self, job: Job, entrant: Entrant | None = None) -> None:
        linux.set_dumpable(False)
        self._job = job
        self._seat: Seat | None = None
        entrant = entrant or Entrant(job)
        self._pool, self._policy = entrant.pool, entrant.policy

    def run(self, listener: Listener | None = None, program: Program | None = None) -> Result:
        """Never raises: whatever goes wrong, Ctrl-C included, ends as a result with an owner.

        A `program` runs in place of the job's stages, and reports through `progress`.
        """
        ledger, progress = Ledger(), Progress(listener)
        try:
            with contextlib.ExitStack() as cleanup:
                cleanup.callback(self._pool.close)
                self._pool.wake_next()
                self._judge(cleanup, ledger, progress, program)
        except Fault as fault:
            progress.fatal = Failure.of(fault)
        except KeyboardInterrupt:
            progress.fatal = INTERRUPTED
        except Exception:
            progress.fatal = Failure.of(internal_fault())
        return self._result(ledger, progress)

    def cancel(self) -> None:
        """Ends the worker of an evaluation that will not be run."""
        self._pool.close()

    def _judge(
        self,
        cleanup: contextlib.ExitStack,
        ledger: Ledger,
        progress: Progress,
        program: Program | None,
    ) -> None:
        job = self._job
        with ledger.charge("startup"):
            import_torch(may_use_gpu=lambda: not job.under_ncu)
            from kerneljudge.judge.seat import Seat
            from kerneljudge.judge.stages import Stages
            from kerneljudge.problem.reference import load_problem

            seat = self._seat = Seat(self._pool, self._policy, job.settings, ledger)
            cleanup.callback(seat.vacate)
            problem = cleanup.enter_context(
                load_problem(job.folder, job.files, job.settings.timeout_s)
            )
        if program:
            program(job, problem, seat, ledger, progress)
        else:
            Stages(job, problem, seat, ledger, progress).run()

    def _result(self, ledger: Ledger, progress: Progress) -> Result:
        job, seat = self._job, self._seat
        protections = seat.protections if seat else []
        missing = missing_promises(protections) if protections else []
        warnings = list(progress.warnings)
        if missing:
            warnings.append(Notice("weak-sandbox", describe_gaps(missing, job.under_ncu)))
        if job.replay:
            warnings.append(
                Notice("replayed", "the seeds are recorded ones, so don't rank this run")
            )
        if "files" in missing and (edited := self._edited_files()):
            message = f"the problem's files changed during the run: {', '.join(edited)}"
            progress.fatal = Failure(Owner.SUBMISSION, "tampering", message)

        # A tool that reports checks uses the cases as its material, and has no result for each.
        tests, benchmarks = (
            [] if job.mode in TOOLS else progress.results(stage, cases)
            for stage, cases in (("test", job.tests), ("benchmark", job.benchmarks))
        )
        times = [case.timing.mean_ns for case in benchmarks if case.timing]
        ranked = job.ranking_by if times and not progress.failure else None
        return Result(
            mode=job.mode,
            problem=job.name,
            failure=progress.failure,
            tests=tests,
            benchmarks=benchmarks,
            score_ns=rank_score(times, ranked) if ranked else None,
            ranking_by=job.ranking_by,
            secret_seed=job.secret,
            device=seat.device_info() if seat else None,
            protections=protections,
            hashes={name: hashlib.sha256(text).hexdigest() for name, text in job.files.items()},
            versions=_versions(),
            seconds=ledger.totals(),
            warnings=warnings,
            checks=progress.checks,
            contenders=progress.contenders,
            roofline=progress.roofline,
        )

    def _edited_files(self) -> list[str]:
        def is_intact(name: str, content: bytes) -> bool:
            try:
                return (self._job.folder / name).read_bytes() == content
            except OSError:
                return False

        files = self._job.files.items()
        return [name for name, text in files if name != SUBMISSION and not is_intact(name, text)]


def _versions() -> dict[str, str]:
    versions = {
        "kerneljudge": kerneljudge.__version__,
        "python": platform.python_version(),
        "linux": platform.release(),
    }
    if torch := sys.modules.get("torch"):
        versions["torch"] = str(torch.__version__)
        if torch.version.cuda:
            versions["cuda"] = torch.version.cuda
    return versions
