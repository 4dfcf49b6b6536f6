"""The edges stage: sizes that don't fill a tile, a warp or a vector load."""

import math

from kerneljudge.judge import blame
from kerneljudge.problem.cases import Case, override
from kerneljudge.wire.inputs import pack
from kerneljudge.workbench import declared
from kerneljudge.workbench.audit.stage import NOTHING_PASSED, NotApplicable, Stage, Start

_SIZES = (1, 127, 1023, 17, 129, 1025, 3)  # with many keys, the later ones are dropped
_JOINT_SIZES = (17, 129)  # for all keys at once, which makes a ragged corner
_MAX_DERIVED = 30
_MAX_KEYS = 10
_MAX_DTYPE_SETS = 4
_MAX_INPUT_BYTES = 64 << 20


def edges(stage: Stage) -> None:
    cases = declared.edge_cases(stage.audit.problem)
    if cases is None:
        _derived_edges(stage)
        return
    if not cases:
        raise NotApplicable("EDGE_CASES in reference.py is empty")
    for case in cases:
        with stage.attempt(case):
            stage.run_round(case)  # the author vouches for these, so nothing is excused
            stage.audit.passed_edges.append(case)


def _derived_edges(stage: Stage) -> None:
    groups = stage.audit.starting_points()
    if not groups:
        raise NotApplicable(NOTHING_PASSED)
    if groups[_MAX_DTYPE_SETS:]:
        stage.note(f"only {_MAX_DTYPE_SETS} of the {len(groups)} sets of dtypes were varied")
    for starts in groups[:_MAX_DTYPE_SETS]:
        start = next(filter(_has_no_size_of_one, starts), starts[0])
        _vary(stage, start.case, start.input_bytes)


def _has_no_size_of_one(start: Start) -> bool:
    """With one, every derived case would be degenerate too."""
    return all(_size_in(*pair) != 1 for pair in start.case.args.items())


def _vary(stage: Stage, base: Case, base_bytes: int) -> None:
    keys = [key for key, value in base.args.items() if _size_in(key, value)]
    if not keys:
        raise NotApplicable("the cases have no integer sizes; list EDGE_CASES in reference.py")
    if keys[_MAX_KEYS:]:
        stage.note(f"too many keys, so these were not varied: {', '.join(keys[_MAX_KEYS:])}")
        del keys[_MAX_KEYS:]
    limit = max(_MAX_INPUT_BYTES, 2 * base_bytes)
    too_large = f"the input would take over {limit >> 20} MiB"
    for key in keys:
        value = base.args[key]
        bytes_at = {_size_in(key, value): base_bytes}
        for size in sorted(_SIZES[: _MAX_DERIVED // len(keys)]):
            case = _resized(base, [key], size)
            if case.args == base.args:
                continue
            with stage.attempt(case):
                if _predicted_bytes(bytes_at, size) > limit:
                    raise NotApplicable(too_large)
                bytes_at[size] = _input_bytes(stage, case)
                if bytes_at[size] > limit:
                    raise NotApplicable(too_large)
                _checked_reference_output_and_run_round(stage, case)
    for size in _JOINT_SIZES if len(keys) > 1 else ():
        growth = math.prod(max(1, size / _size_in(key, base.args[key])) for key in keys)
        case = _resized(base, keys, size)
        with stage.attempt(case):
            if base_bytes * growth > limit:
                raise NotApplicable(too_large)
            _checked_reference_output_and_run_round(stage, case)


def _resized(case: Case, keys: list[str], size: int) -> Case:
    for key in keys:
        value = case.args[key]
        case = override(case, f"{key}={[size] * len(value) if isinstance(value, tuple) else size}")
    return case


def _size_in(key: str, value: object) -> int:
    """The size that a key holds, or the largest in its list of sizes; 0 for any other key."""
    if "seed" in key.lower().split("_") or key == "world_size":
        return 0
    items = value if isinstance(value, tuple) else (value,)
    sizes = [item for item in items if type(item) is int and item > 0]
    return max(sizes, default=0) if len(sizes) == len(items) else 0


def _predicted_bytes(bytes_at: dict[int, int], size: int) -> float:
    """Extends the growth seen so far, so that a huge input is never made to be measured."""
    *smaller, (last, last_bytes) = sorted(bytes_at.items())
    if size <= last:
        return 0
    power = 1.0
    if smaller and last_bytes and smaller[-1][1]:
        before, before_bytes = smaller[-1]
        power = math.log(last_bytes / before_bytes) / math.log(last / before)
    return last_bytes * (size / last) ** min(power, 8)


def _input_bytes(stage: Stage, case: Case) -> int:
    with stage.excusing("generate_input"):
        return pack(stage.audit.problem.generate(case, stage.audit.input_seed(case))).size


def _checked_reference_output_and_run_round(stage: Stage, case: Case) -> None:
    with stage.excusing("the reference"):
        blame.checked_reference_output(stage.audit.problem, case, stage.audit.input_seed(case))
    stage.run_round(case)
    stage.audit.passed_edges.append(case)
