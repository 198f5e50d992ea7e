"""A cron expression in a zone, by Debian's rule for DST.

A fixed time has one slot when the clock first reaches or passes it. Any other expression has a
slot whenever the clock shows a match: twice in a repeated hour, and never in a skipped one.
"""

from datetime import tzinfo

from batchjobs.common.spans import DAY, Span, span_at, spans_over
from batchjobs.triggers.cron.dialects import Dialect
from batchjobs.triggers.cron.expression import parse
from batchjobs.triggers.timetables import FORWARD, Timetable


class CronTimetable(Timetable):
    __slots__ = ("_expression", "_zone")

    def __init__(self, text: str, dialect: Dialect | None, zone: tzinfo) -> None:
        self._expression = parse(text, dialect)
        self._zone = zone

    def seek(self, instant: int, way: int) -> int | None:
        while True:
            start, end, offset, _ = span = span_at(instant, self._zone)
            if way == FORWARD:
                wall = self._expression.seek(self._first_wall(span, instant), way)
                is_here, edge = wall is not None and wall < end + offset, end
            else:
                wall = self._expression.seek(instant + offset, way)
                is_here = wall is not None and wall >= self._first_wall(span, start)
                edge = start - 1
            if wall is not None and is_here:
                return wall - offset if wall - offset > start else start
            # Close to a change of offset, the clock may yet go back over a match.
            if wall is None and abs(edge - instant) > DAY:
                return None
            instant = edge

    def count(self, start: int, end: int) -> int:
        count, matches = 0, self._expression.count
        for span in spans_over(start, end, self._zone):
            first = max(start, span.start)
            low, shown = self._first_wall(span, first), first + span.offset
            if low < shown:  # all that the clock jumped over shares one slot
                count += min(1, matches(low, shown + 1))
                low = shown + 1
            count += matches(low, min(end, span.end) + span.offset)
        return count

    def _first_wall(self, span: Span, instant: int) -> int:
        """The earliest wall time whose slot in this span would be no earlier than `instant`."""
        if not self._expression.is_fixed_time:
            return instant + span.offset
        return span.resumes if instant == span.start else max(instant + span.offset, span.resumes)
