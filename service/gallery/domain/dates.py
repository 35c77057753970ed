"""Parse a date that a user typed, in a table cell or a form, to ISO 8601, which sorts as text."""

import re
from datetime import datetime

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)

_ISO_DATE = re.compile(r"[12]\d{3}(-\d\d(?P<day>-\d\d([T ]\d\d:[\d:.+Z -]+)?)?)?", re.ASCII)
_TIME = r"(?:,? (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))? ?(?P<meridiem>am|pm)?)?"
_YEAR = r"(?P<year>[12]\d{3}|\d\d)"
_DATE_PATTERNS = [
    re.compile(pattern + _TIME, re.ASCII)
    for pattern in (
        r"(?P<year>[12]\d{3})[-/.:](?P<month>\d\d?)[-/.:](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>[12]\d{3})",
        r"(?P<day>\d\d?)[ -](?P<month>[a-z]{3,9})[ -]" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? " + _YEAR,
        r"(?P<left>\d\d?)/(?P<right>\d\d?)/" + _YEAR,
        r"(?P<left>\d\d?)-(?P<right>\d\d?)-(?P<year>[12]\d{3})",  # 10-12-14 may be three sizes
    )
]


def parse_date(text: str, day_first: bool) -> str | None:
    """Return `text` in ISO 8601, or None if it is no valid date. `day_first` resolves 1/2/2024."""
    try:
        if iso_match := _ISO_DATE.fullmatch(text):
            # A year or a month is validated as its first day.
            datetime.fromisoformat(text if iso_match["day"] else f"{text}-01-01"[:10])
            return text
        match = _match_date_pattern(text)
        return _format_date(match.groupdict(""), day_first) if match else None
    except ValueError:
        return None


def normalize_date(text: str) -> str | None:
    """Return a single value in ISO 8601, or None if `text` is not written as a date.

    Raises ValueError if the date is impossible, or depends on the order of day and month.
    """
    text = text.strip()
    dates = {parse_date(text, day_first) for day_first in (False, True)} - {None}
    if len(dates) > 1:
        alternatives = " or ".join(sorted(map(str, dates)))
        raise ValueError(f"{text!r} is ambiguous. Write it as {alternatives}")
    if not dates and (_ISO_DATE.fullmatch(text) or _match_date_pattern(text)):
        raise ValueError(f"{text!r} is not a valid date. Write it as YYYY-MM-DD")
    return dates.pop() if dates else None


def _match_date_pattern(text: str) -> re.Match[str] | None:
    text = " ".join(text.lower().split())
    return next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None)


def _format_date(parts: dict[str, str], day_first: bool) -> str:
    """Raises ValueError if a value in `parts` is out of range."""
    if "left" in parts:
        parts["day"] = parts["left" if day_first else "right"]
        parts["month"] = parts["right" if day_first else "left"]
    year, day, hour, minute, second = (
        int(parts[name] or 0) for name in ("year", "day", "hour", "minute", "second")
    )
    if year < 100:
        year += 2000 if year < 69 else 1900  # as POSIX interprets two digits
    if parts["meridiem"]:
        hour = hour % 12 + (12 if parts["meridiem"] == "pm" else 0)
    timestamp = datetime(year, _parse_month(parts["month"]), day, hour, minute, second)
    return timestamp.isoformat() if parts["hour"] else timestamp.date().isoformat()


def _parse_month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return [name.startswith(text) for name in MONTH_NAMES.split()].index(True) + 1
