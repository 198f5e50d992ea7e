"""Where the charts' marks go, in per cent, so that they fit any width without a script."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from batchjobs.model import RunInfo, RunState

_MOST_LANES = 8
_MOST_BARS = 60
_WINDOWS = [  # each has round quarters
    *(timedelta(minutes=n) for n in (1, 2, 4, 8, 12, 20, 40)),
    *(timedelta(hours=n) for n in (1, 2, 4, 8, 12, 24, 48)),
    *(timedelta(days=n) for n in (4, 8, 16, 32)),
]
_RANKS = {RunState.FAILED: 0, RunState.SKIPPED: 1}
_THINNEST = 0.6
_TICKS = 4


class Mark(NamedTuple):
    run: RunInfo
    at: float
    size: float


class Timeline(NamedTuple):
    lanes: dict[str, list[Mark]]
    """By job."""
    hidden: int
    """The jobs that there was no room for."""
    ticks: list[datetime]


class Durations(NamedTuple):
    bars: list[Mark]
    width: float
    longest: timedelta
    median: timedelta


def timeline(runs: Sequence[RunInfo], now: datetime) -> Timeline:
    """Of runs that come newest first. If jobs must be left out, those that failed stay."""
    ranked = sorted(runs, key=lambda run: _RANKS.get(run.state, len(_RANKS)))
    keys = list(dict.fromkeys(run.key for run in ranked))
    lanes: dict[str, list[Mark]] = {key: [] for key in sorted(keys[:_MOST_LANES])}
    spans = [(run, *_span(run, now)) for run in reversed(ranked) if run.key in lanes]
    reach = now - min((start for _, start, _ in spans), default=now)
    whole = next((window for window in _WINDOWS if window >= reach), reach)
    first = now - whole
    for run, start, end in spans:  # the first in rank last, and so on top
        size = max(_THINNEST, 100 * ((end - start) / whole))
        lanes[run.key].append(Mark(run, min(100 * ((start - first) / whole), 100 - size), size))
    ticks = [first + whole * (step / _TICKS) for step in range(_TICKS + 1)]
    return Timeline(lanes, len(keys) - len(lanes), ticks)


def _span(run: RunInfo, now: datetime) -> tuple[datetime, datetime]:
    if run.state is RunState.SKIPPED:
        return min(run.scheduled_at, now), min(run.last_slot, now)
    end = min(run.ended_at or now, now)
    return min(run.started_at or end, end), end


def durations(runs: Sequence[RunInfo]) -> Durations | None:
    """Of the newest finished runs, oldest first."""
    ran = [run for run in runs if run.started_at and run.state.finished][:_MOST_BARS]
    if not ran:
        return None
    times = sorted(run.run_time for run in ran)
    longest, step = times[-1] or timedelta(milliseconds=1), 100 / max(len(ran), _MOST_BARS // 3)
    bars = [
        Mark(run, index * step, max(2, 100 * (run.run_time / longest)))
        for index, run in enumerate(reversed(ran))
    ]
    return Durations(bars, 0.75 * step, longest, times[len(times) // 2])
