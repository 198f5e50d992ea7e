"""Where the slots of a trigger lie, once its first slot is known."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Final

from batchjobs.common.spans import from_micros, micros

FORWARD: Final = 1
BACK: Final = -1
FOREVER: Final = 2**62
MOST_STEPS: Final = 200
"""How many steps a count may take before it is given up as too dear."""


class Timetable(ABC):
    """A set of instants. No answer may take much longer for a longer span of time."""

    __slots__ = ()

    @abstractmethod
    def seek(self, instant: int, way: int) -> int | None:
        """The nearest slot, going `FORWARD` or `BACK` from `instant`, which may itself be one."""

    def count(self, start: int, end: int) -> int | None:
        """How many slots lie from `start` to just before `end`, or None if that is too dear."""
        for count in range(MOST_STEPS):
            slot = self.seek(start, FORWARD)
            if slot is None or slot >= end:
                return count
            start = slot + 1
        return None

    def take(self, start: int, end: int, most: int) -> tuple[int, int]:
        """An exact count that stops at `most`, and an `end` for which it is the whole count."""
        if most <= 0:
            return 0, start
        count = self.count(start, end)
        if count is not None and count <= most:
            return count, end
        count, middle = self.take(start, (start + end) // 2, most)
        more, end = self.take(middle, end, most - count)
        return count + more, end

    def after(self, instant: datetime) -> datetime | None:
        return _as_datetime(self.seek(micros(instant) + 1, FORWARD))

    def before(self, instant: datetime) -> datetime | None:
        return _as_datetime(self.seek(micros(instant) - 1, BACK))

    def first_from(self, instant: datetime) -> datetime | None:
        return _as_datetime(self.seek(micros(instant), FORWARD))


class Single(Timetable):
    """A slot, or none."""

    __slots__ = ("_slot",)

    def __init__(self, slot: datetime | None = None) -> None:
        self._slot = micros(slot) if slot else None

    def seek(self, instant: int, way: int) -> int | None:
        return self._slot if self._slot is not None and (self._slot - instant) * way >= 0 else None


class Bounded(Timetable):
    """The slots of another timetable from `first` to `last`, both included."""

    __slots__ = ("_first", "_last", "_slots")

    def __init__(self, slots: Timetable, first: datetime | None, last: datetime | None) -> None:
        self._slots = slots
        self._first = micros(first) if first else -FOREVER
        self._last = micros(last) if last else FOREVER

    def seek(self, instant: int, way: int) -> int | None:
        instant = max(instant, self._first) if way == FORWARD else min(instant, self._last)
        slot = self._slots.seek(instant, way)
        return slot if slot is not None and self._first <= slot <= self._last else None

    def count(self, start: int, end: int) -> int | None:
        start, end = max(start, self._first), min(end, self._last + 1)
        return self._slots.count(start, end) if start < end else 0


def _as_datetime(slot: int | None) -> datetime | None:
    try:
        return None if slot is None else from_micros(slot)
    except OverflowError:
        return None
