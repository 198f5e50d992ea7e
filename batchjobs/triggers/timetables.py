"""Where the slots of a trigger lie, once its first slot is known. All instants are in UTC."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from typing import Protocol

from batchjobs.triggers.zones import instant_of, wall_time


class Timetable(Protocol):
    """What a kind of trigger must answer. No answer may take longer for a longer span of time."""

    def after(self, instant: datetime) -> datetime | None:
        """The first slot later than `instant`."""

    def back_from(self, instant: datetime) -> Iterator[datetime]:
        """The slots up to and including `instant`, latest first."""

    def count(self, after: datetime, until: datetime) -> int:
        """How many slots are later than `after` and no later than `until`."""


class _Grid(ABC):
    """Slots numbered from 0. Each is worked out from the origin, so they cannot drift."""

    __slots__ = ()

    @abstractmethod
    def _slot(self, number: int) -> datetime: ...

    @abstractmethod
    def _slots_until(self, instant: datetime) -> int: ...

    def after(self, instant: datetime) -> datetime:
        return self._slot(self._slots_until(instant))

    def back_from(self, instant: datetime) -> Iterator[datetime]:
        while number := self._slots_until(instant):
            slot = self._slot(number - 1)
            yield slot
            instant = slot - timedelta.resolution

    def count(self, after: datetime, until: datetime) -> int:
        return self._slots_until(until) - self._slots_until(after)


class ElapsedGrid(_Grid):
    """Slots an exact time apart, whatever the wall clock does."""

    __slots__ = ("_origin", "_step")

    def __init__(self, origin: datetime, step: timedelta) -> None:
        self._origin = origin
        self._step = step

    def _slot(self, number: int) -> datetime:
        return self._origin + number * self._step

    def _slots_until(self, instant: datetime) -> int:
        return 0 if instant < self._origin else (instant - self._origin) // self._step + 1


class WallClockGrid(_Grid):
    """Slots whole days apart, at one local time of day."""

    __slots__ = ("_origin", "_step", "_wall_origin", "_zone")

    def __init__(
        self, origin: datetime, step: timedelta, zone: tzinfo, time_of_day: time | None
    ) -> None:
        self._origin = origin
        self._step = step
        self._zone = zone
        self._wall_origin = wall = wall_time(origin, zone)
        if time_of_day is not None:
            # A DST gap may have delayed the first slot, even past midnight. The rest keep time.
            meant = datetime.combine(wall.date(), time_of_day)
            self._wall_origin = meant if meant <= wall else meant - timedelta(days=1)

    def _slot(self, number: int) -> datetime:
        if number == 0:
            return self._origin
        return instant_of(self._wall_origin + number * self._step, self._zone)

    def _slots_until(self, instant: datetime) -> int:
        if instant < self._origin:
            return 0
        number = (wall_time(instant, self._zone) - self._wall_origin) // self._step + 1
        # In a repeated hour's second pass, the clock shows a time before a slot that has been.
        return number + 1 if self._slot(number) <= instant else number
