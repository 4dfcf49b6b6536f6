"""`compare` and `roofline` keep several workers, and must tell a tenant from their own."""

import contextlib
import functools
import itertools
from types import SimpleNamespace

import pytest
from tenancy import SHORT_WINDOW, SOUND, calibrate_as, shared_gpu_warnings, tenant

from kerneljudge.devices.telemetry import Reading, Telemetry
from kerneljudge.judge import calibration
from kerneljudge.judge.session import Session
from kerneljudge.workbench.compare import compare
from kerneljudge.workbench.roofline import crew
from kerneljudge.workbench.roofline.program import roofline
from support import DOUBLES, DOUBLING, ON_GPU, evaluation_of, make_job, write_problem

TWO_CASES = "size: 64; seed: 1\nsize: 32; seed: 2\n"


def visit_during(monkeypatch, *visited):
    """NVML lists the judge and every live worker, and a tenant as these calibrations end."""
    workers, visitors, turns = set(), [], itertools.count()
    attach, close, calibrate = Session.attach, Session.close, calibration.calibrate

    def calibrate_with_a_visitor(session):
        visitors.extend(["tenant"] * (next(turns) in visited))
        return calibrate(session)

    def processes(_):
        listed, visitors[:] = ["judge", *workers, *visitors], []
        return listed

    nvml = SimpleNamespace(NVMLError=OSError, nvmlDeviceGetComputeRunningProcesses=processes)
    fake = {"_nvml": nvml, "_gpu": None, "driver_version": None}
    monkeypatch.setattr(Telemetry, "__init__", lambda self, _: vars(self).update(fake))
    monkeypatch.setattr(Telemetry, "read", lambda _: Reading(1980, 2619, []))
    monkeypatch.setattr(Session, "attach", lambda self, f: (attach(self, f), workers.add(self)))
    monkeypatch.setattr(Session, "close", lambda self: (close(self), workers.discard(self)))
    monkeypatch.setattr(calibration, "calibrate", calibrate_with_a_visitor)


def run(command, folder, reference=DOUBLING):
    """Workers are calibrated in the order: submission, rival, probes, baseline."""
    job = make_job(write_problem(folder, DOUBLES, reference, TWO_CASES), command, budget_s=1)
    with contextlib.ExitStack() as cleanup:
        if command == "compare":
            others = {"names": ["a", "b"], "rivals": [crew.start_entrant(job, job.files, cleanup)]}
        else:
            others = {"entrants": crew.start_baselines(job, ["copy", "eager"], cleanup)}
        program = {"compare": compare, "roofline": roofline}[command]
        probe = crew.start_probe(job, cleanup)
        return evaluation_of(job).run(program=functools.partial(program, probe=probe, **others))


def tenants_by_timing(result):
    rivals = [case for each in result.contenders for case in each.benchmarks]
    baselines = [each for case in result.roofline.cases for each in case.baselines]
    return [each.timing.clocks.other_processes for each in result.benchmarks + rivals + baselines]


def assert_no_tenant(result):
    assert set(tenants_by_timing(result)) == {0}
    assert not any(map(shared_gpu_warnings, [result, *result.benchmarks]))


@pytest.mark.parametrize("command", ["compare", "roofline"])
def test_the_commands_own_workers_are_no_tenants(tmp_path, monkeypatch, command):
    visit_during(monkeypatch)
    assert_no_tenant(run(command, tmp_path))


def test_compare_names_the_side_whose_calibration_was_visited(tmp_path, monkeypatch):
    visit_during(monkeypatch, 1)
    result = run("compare", tmp_path)
    assert tenants_by_timing(result) == [0, 0, 1, 1]
    assert not any(map(shared_gpu_warnings, [result, *result.benchmarks]))
    for case in result.contenders[0].benchmarks:
        (warning,) = shared_gpu_warnings(case)
        assert "too low or too high" in warning


def test_roofline_warns_of_a_visit_to_the_submissions_calibration(tmp_path, monkeypatch):
    visit_during(monkeypatch, 0)
    result = run("roofline", tmp_path)
    assert [len(shared_gpu_warnings(each)) for each in (result, *result.benchmarks)] == [0, 1, 1]


@pytest.mark.parametrize(
    ("command", "visited", "named"),
    [("roofline", 1, "the probes"), ("roofline", 2, "eager"), ("compare", 2, "the probes")],
)
def test_a_visit_to_a_yardstick_warns_the_whole_run(tmp_path, monkeypatch, command, visited, named):
    visit_during(monkeypatch, visited)
    result = run(command, tmp_path)
    (warning,) = shared_gpu_warnings(result)
    assert f"timing {named}, so" in warning
    assert not any(map(shared_gpu_warnings, result.benchmarks))


@pytest.mark.parametrize(
    ("command", "calibrations"), [("compare", [SOUND, SHORT_WINDOW]), ("roofline", [SHORT_WINDOW])]
)
def test_a_spoiled_calibration_is_the_machines_fault(tmp_path, monkeypatch, command, calibrations):
    calibrate_as(monkeypatch, *calibrations, SOUND)
    failure = run(command, tmp_path).failure
    assert (failure.owner, failure.reason) == ("machine", "sharing")


@pytest.mark.parametrize("command", ["compare", "roofline"])
@pytest.mark.parametrize("visited", [(), (0,)])
def test_a_confirmed_short_window_is_tampering(tmp_path, monkeypatch, command, visited):
    calibrate_as(monkeypatch, *[SHORT_WINDOW] * 4)
    visit_during(monkeypatch, *visited)
    failure = run(command, tmp_path).failure
    assert (failure.reason, "on an idle GPU" in failure.detail) == ("tampering", bool(visited))


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize("command", ["compare", "roofline"])
def test_on_a_gpu_only_a_real_tenant_is_counted(tmp_path, command):
    assert_no_tenant(run(command, tmp_path, ON_GPU))
    with tenant(1, 60):
        assert set(tenants_by_timing(run(command, tmp_path, ON_GPU))) == {1}
