"""The timetables of an interval."""

from abc import abstractmethod
from datetime import datetime, time, timedelta, tzinfo

from batchjobs.common.spans import DAY, SECOND, TICK, first_reaching, micros, reached, span_at
from batchjobs.triggers.timetables import FORWARD, Timetable


class _Grid(Timetable):
    """Slots numbered both ways from the origin. Each is worked out from there, so none drifts."""

    __slots__ = ("_origin", "_step")

    def __init__(self, origin: datetime, step: timedelta) -> None:
        self._origin = micros(origin)
        self._step = step // TICK

    @abstractmethod
    def _slot(self, number: int) -> int: ...

    @abstractmethod
    def _latest(self, instant: int) -> int:
        """The number of the last slot that is no later than `instant`."""

    def seek(self, instant: int, way: int) -> int:
        number = self._latest(instant - 1) + 1 if way == FORWARD else self._latest(instant)
        return self._slot(number)

    def count(self, start: int, end: int) -> int:
        return self._latest(end - 1) - self._latest(start - 1)


class ElapsedGrid(_Grid):
    """Slots an exact time apart, whatever the wall clock does."""

    __slots__ = ()

    def _slot(self, number: int) -> int:
        return self._origin + number * self._step

    def _latest(self, instant: int) -> int:
        return (instant - self._origin) // self._step


class WallClockGrid(_Grid):
    """Slots whole days apart, at one local time of day."""

    __slots__ = ("_wall_origin", "_zone")

    def __init__(self, origin: datetime, step: timedelta, zone: tzinfo, at: time | None) -> None:
        super().__init__(origin, step)
        self._zone = zone
        self._wall_origin = self._origin + span_at(self._origin, zone).offset
        if at is not None:
            # A DST gap may have delayed the first slot, even past midnight. The rest keep time.
            meant = (at.hour * 3600 + at.minute * 60 + at.second) * SECOND
            self._wall_origin -= (self._wall_origin - meant) % DAY

    def _slot(self, number: int) -> int:
        if number == 0:
            return self._origin
        return first_reaching(self._wall_origin + number * self._step, self._zone)

    def _latest(self, instant: int) -> int:
        number = (reached(instant, self._zone) - self._wall_origin) // self._step
        return -1 if number == 0 and instant < self._origin else number
