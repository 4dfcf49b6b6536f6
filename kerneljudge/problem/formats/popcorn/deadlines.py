"""Reads a deadline strictly. `datetime.fromisoformat` would take 18.30 for 18:00."""

import re
from datetime import UTC, datetime, timedelta, timezone

_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)(?!\d)")
_TIME = re.compile(
    r"(?:T|_|,? )"
    r"(?:(\d\d?)(?:[:.](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?)?|(\d\d)(\d\d)(\d\d)?)(?![\d.:,])"
)
_ZONE = re.compile(r" ?(?:Z|(?:UTC|GMT)? ?(?:([-+])(\d\d?)(?::?([0-5]\d))?)?)")
_FORMS = "write 2030-12-31, 2030-12-31 18:00 (both UTC) or 2030-12-31T18:00+02:00"


def parse_deadline(text: str) -> datetime:
    """In UTC unless it has an offset. A bare date is the start of that day, as in popcorn."""
    try:
        return _parse(" ".join(text.upper().replace("−", "-").split()))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{text[:40]!r} is not a deadline: {error}; {_FORMS}") from None


def _parse(text: str) -> datetime:
    if not (date := _DATE.match(text)):
        raise ValueError("it must begin with the year, month and day")
    clock = _TIME.match(text, date.end())
    rest = text[(clock or date).end() :]
    if not (zone := _ZONE.fullmatch(rest)):
        expected = "UTC or an offset, after a 24-hour time" if clock else "a time"
        raise ValueError(f"{rest.strip()[:20]!r} is not {expected}")
    sign, hours, minutes = zone.groups("0")
    if sign == "-" and not clock:
        raise ValueError(f"{rest.strip()!r} could be a time or an offset")
    if int(hours) > 14:
        raise ValueError("no time zone is that far from UTC")
    offset = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
    parts = [int(part) for part in (*date.groups(), *(clock.groups() if clock else ())) if part]
    year, month, day, hour, minute, second = [*parts, 0, 0, 0][:6]
    return datetime(year, month, day, hour, minute, second, tzinfo=timezone(offset)).astimezone(UTC)
