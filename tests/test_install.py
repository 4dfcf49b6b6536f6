import os
import shutil
import subprocess
import sys

from support import ROOT, run_eval, write_problem


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(site), "KERNELJUDGE_BUDGET": "1"}
        environment["TMPDIR"] = str(tmp_path)
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, site = tmp_path / "source", tmp_path / "site-packages"
    shutil.copytree(ROOT / "kerneljudge", source / "kerneljudge")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source")
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)

    assert str(site) in run(sys.executable, "-c", "import kerneljudge; print(kerneljudge.__file__)")
    assert len([*(site / "kerneljudge").rglob("kernels.ptx")]) == 2
    run(sys.executable, site / "bin" / "kerneljudge", "new", "demo")
    assert "score" in run(sys.executable, site / "bin" / "kerneljudge", "leaderboard", "demo")


def test_a_python_built_for_an_old_libc_can_judge(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import fcntl, os\n"
        "for name in ('memfd_create', 'MFD_CLOEXEC', 'pidfd_open', 'F_ADD_SEALS', 'F_SEAL_GROW'):\n"
        "    vars(os).pop(name, None), vars(fcntl).pop(name, None)\n"
    )
    run = run_eval(write_problem(tmp_path / "problem"), env={"PYTHONPATH": f"{ROOT}:{tmp_path}"})
    assert (run.code, run.keys["check"]) == (0, "pass"), run.stderr
