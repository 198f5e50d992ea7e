"""Values as short text."""

import json
from datetime import datetime, timedelta
from decimal import Decimal

from batchjobs.model import RunInfo
from batchjobs.model.json import as_json

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_LONGEST = 2000


def duration(span: timedelta, terms: int = 2) -> str:
    seconds = span.total_seconds()
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10 and terms > 1:
        return f"{seconds:.1f} s"
    rest, parts = round(seconds), []
    for unit, length in [each for each in _UNITS if each[1] <= rest][:terms]:
        count, rest = divmod(rest, length)
        parts += [f"{count} {unit}"] if count else []
    return " ".join(parts)


def relative(instant: datetime, now: datetime) -> str:
    gap = abs(instant - now)
    if gap < timedelta(seconds=1):
        return "now"
    return f"in {duration(gap, 1)}" if instant > now else f"{duration(gap, 1)} ago"


def number(value: float | Decimal) -> str:
    return f"{value:,f}" if isinstance(value, Decimal) else f"{round(value, 2):,}"


def result_of(run: RunInfo) -> str:
    return as_text(as_json(run)["result"], 2)


def as_text(value: object, indent: int | None = None) -> str:
    """As JSON, cut short if it is huge."""
    text = json.dumps(as_json(value), ensure_ascii=False, indent=indent)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
