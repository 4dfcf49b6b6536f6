import pytest

from kerneljudge.errors import ProblemFault
from kerneljudge.problem.formats.popcorn.competition import load_competition
from kerneljudge.service.problems import load_catalogue
from kerneljudge.service.refusal import Refusal
from kerneljudge.workbench.scaffold import write_problem

CUP = """\
name: Café Cup
deadline: 2999-01-01
description: ""
problems:
  - {directory: demo, name: Sprint, deadline: "2998-11-29 6:59", gpus: [B200]}
  - {directory: demo, gpus: [cpu, 4090]}
"""


def test_a_competition_file_sets_names_deadlines_and_gpus(site, tmp_path):
    def deadlines():
        return {each["name"]: each["deadline"][:16] for each in ann.get("/leaderboards").json()}

    ann, site.paths = site.user(), [tmp_path / "cup.yaml"]
    site.paths[0].write_bytes(CUP.replace("\n", "\r\n").encode("utf-16"))
    site.restart()
    assert deadlines() == {"Sprint": "2998-11-29T06:59", "demo": "2999-01-01T00:00"}
    assert "Café Cup" in ann.get("/").text
    site.contest.dispatcher.capacity["L4"] = 0
    assert (ann.get("/gpus/demo").json(), ann.get("/gpus/Sprint").json()) == (
        ["CPU"],
        ["CPU", "L4"],
    )
    assert ann.judge(board="sprint")["leaderboard_name"] == "Sprint"

    for board in "demo", "sprint":
        site.admin.set_deadline(board, "2997-01-01T02:00+02:00")
    site.paths[0].write_text(CUP.replace("2999", "2996"))
    site.restart()
    assert deadlines() == {"Sprint": "2997-01-01T00:00", "demo": "2996-01-01T00:00"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2999-01-01", "01/02/2999", "cup.yaml:2: '01/02/2999' is not a deadline"),
        ("description", "descripton", "did you mean 'description'"),
        ("directory: demo, name", "directory: gone, name", "cup.yaml:5: the directory 'gone'"),
        ("[B200]", "B200", "gpus must be a list"),
        ("Sprint", "DEMO", "both called"),
        ("Sprint", "a/b", "part of a URL"),
    ],
)
def test_a_bad_competition_file_is_refused(tmp_path, old, new, cause):
    write_problem(tmp_path / "demo")
    (path := tmp_path / "cup.yaml").write_text(CUP)
    assert len(load_competition(path).listings) == 2
    path.write_text(CUP.replace(old, new))
    with pytest.raises((ProblemFault, Refusal), match=cause):
        load_catalogue([path])
