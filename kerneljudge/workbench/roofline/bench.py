"""One kernel's seat, timed by the judge on one case after another."""

from dataclasses import replace

from kerneljudge.faults import Fault
from kerneljudge.judge import profiles, tenants
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.measuring import measure
from kerneljudge.judge.record import Notice, Profile, Timing
from kerneljudge.judge.sampling import Sampler
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.settings import Settings
from kerneljudge.judge.stages import as_fault
from kerneljudge.judge.trial import Trial, WrongAnswer
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem
from kerneljudge.problem.seeds import Draw, FreshSeeds, fresh_draw

_YARDSTICK_ROUNDS = 16  # what a submission is held against needs less precision than its score
_REASON_CHARACTERS = 300


class Bench:
    def __init__(self, problem: Problem, seat: Seat, settings: Settings, ledger: Ledger) -> None:
        self.problem, self.seat, self.settings, self.ledger = problem, seat, settings, ledger
        self.was_shared = False  # a tenant was counted
        self.was_spoiled = False  # a calibration was, after it had been used
        seat.timed = True

    def beside(self, problem: Problem, entrant: Entrant) -> "Bench":
        """For a yardstick: a baseline or the probes."""
        brief = replace(self.settings, max_rounds=min(self.settings.max_rounds, _YARDSTICK_ROUNDS))
        return Bench(problem, self.seat.beside(entrant, self.ledger), brief, self.ledger)

    def trial(self, case: Case) -> Trial:
        return Trial(self.problem, case, self.seat, self.ledger)

    def draw(self) -> Draw:
        return fresh_draw(FreshSeeds(self.problem.seed_bits).take())

    def sampler(self, case: Case, budget_s: float) -> Sampler:
        seeds = FreshSeeds(self.problem.seed_bits)
        return Sampler(self.trial(case), seeds, budget_s, self.settings.timeout_s)

    def time(self, sampler: Sampler) -> tuple[Timing, list[Notice]]:
        self.seat.next_case()
        timing, notices = measure(sampler, self.settings)
        self.was_shared |= any(each.code == "shared-gpu" for each in notices)
        self.seat.trim()  # the next worker may need as much memory
        return timing, notices

    def profile(self, trial: Trial) -> Profile:
        """Only after all timing: a profiler stays attached, and slows every later launch."""
        self.seat.next_case()
        return profiles.profile(trial, self.draw(), self.draw(), under_ncu=False)

    def recover(self, error: Exception) -> Fault:
        fault = as_fault(error)
        self.was_shared |= bool(tenants.hint(fault.reason, self.seat))
        self.was_spoiled |= isinstance(fault, tenants.SpoiledCalibration)
        if not isinstance(fault, WrongAnswer):
            self.seat.vacate()
        return fault


def in_one_line(fault: Fault) -> str:
    """A traceback names its error on the first line after its last frame."""
    lines = [line for line in fault.message.splitlines() if line.strip()] or [""]
    frames = [at for at, line in enumerate(lines) if line.startswith('  File "')]
    after = (line for line in lines[frames[-1] if frames else 0 :] if not line.startswith(" "))
    return f"{fault.reason}: {next(after, lines[0])}"[:_REASON_CHARACTERS]
