"""The server-sent events of a profile, in the shapes that popcorn-cli reads."""

import base64
import json
from http import HTTPStatus
from typing import Any

from kerneljudge.service.statuses import Status


def status(answer: dict[str, Any]) -> str:
    place = f", place {answer['queue_position']}" if answer["queue_position"] else ""
    return _event("status", {"message": f"Submission {answer['id']}: {answer['status']}{place}"})


def error(detail: str, status_code: int) -> str:
    return _event("error", {"detail": detail, "status_code": status_code})


def ending(answer: dict[str, Any], traces: bytes) -> str:
    if answer["status"] != Status.PASSED:
        is_ours = answer["status"] == Status.ERROR
        code = HTTPStatus.INTERNAL_SERVER_ERROR if is_ours else HTTPStatus.BAD_REQUEST
        return error(answer["job"]["error"], code)
    cases = answer["report"]["benchmarks"]
    keys: dict[str, object] = {"benchmark-count": len(cases)}  # eval.py prints this as text
    for index, case in enumerate(cases):
        keys[f"benchmark.{index}.spec"] = case["spec"]
        keys[f"benchmark.{index}.report"] = _base64((case["profile"] or "").encode())
    run = {
        "profile": {"profiler": "PyTorch", "trace": _base64(traces)},
        "run": {"passed": True, "stdout": answer["report"]["output"], "stderr": "", "result": keys},
    }
    reports = [f"Submission {answer['id']}: profiled {len(cases)} benchmarks"]
    return _event("result", {"results": [{"runs": {"profile": run}}], "reports": reports})


def _event(name: str, data: object) -> str:
    """All ASCII, since the client decodes each network chunk on its own."""
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
