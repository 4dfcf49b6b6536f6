"""What a page says about work that is under way. None of it is text that a submission chose."""

import time
from dataclasses import dataclass

from kerneljudge.problem.definition import Definition
from kerneljudge.service.contest import Contest
from kerneljudge.service.dispatcher import Activity
from kerneljudge.service.history import Submission
from kerneljudge.service.reruns import Rerun
from kerneljudge.service.statuses import RANKED
from kerneljudge.settings import Settings


@dataclass(frozen=True)
class Running:
    stage: str
    seconds: float
    limit: str


def of_submission(contest: Contest, submission: Submission) -> Running | None:
    for activity in contest.dispatcher.activities():
        claim = activity.claim
        if not claim.rerun and claim.uploads[0].id == submission.id:
            return _describe(activity, contest.problem(submission.board).definition)
    return None


def runs_judged(contest: Contest, rerun: Rerun) -> int:
    """The runs of finals are stored together at their end, so those under way are added."""
    running = contest.dispatcher.activities()
    turns = sum(
        each.turns for each in running if each.claim.rerun and each.claim.rerun.id == rerun.id
    )
    return min(rerun.judged + turns, rerun.planned)


def _describe(activity: Activity, problem: Definition) -> Running:
    """Of the limit on one call and that on the stage, names the one that would end it first."""
    now, mode, stage = time.time(), activity.claim.mode, activity.stage
    if not stage:
        return Running(
            "Building" if activity.is_building else "Running", now - activity.claim.started, ""
        )
    stage_s = problem.ranked_timeout_s if mode == RANKED else problem.benchmark_timeout_s
    stage_s = problem.test_timeout_s if stage == "test" else stage_s
    call_s = Settings.from_environment().timeout_s
    limit = f"Compiling, and each call, may take {call_s:g} s."
    if stage_s and activity.stage_began + stage_s <= activity.case_began + call_s:
        limit = f"The {stage}s together may take {stage_s:g} s."
    name = f"{stage.capitalize()} {activity.case} of {activity.cases}"
    return Running(name, now - activity.stage_began, limit)
