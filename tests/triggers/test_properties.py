"""Triggers against a walk through every quarter of an hour, which shares no code with them."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from batchjobs.errors import ScheduleError
from batchjobs.triggers import (
    Calendar,
    Cron,
    Missed,
    Position,
    due,
    place,
    slots_between,
    trigger_from_json,
    trigger_from_table,
)

QUARTER, DAY = timedelta(minutes=15), timedelta(days=1)
CHANGES = [
    ("UTC", "2024-02-29"),
    ("Asia/Kathmandu", "2025-01-01"),
    ("Europe/London", "2025-03-30"),
    ("Europe/London", "2025-10-26"),
    ("America/Santiago", "2025-04-06"),
    ("America/Santiago", "2025-09-07"),
    ("Australia/Lord_Howe", "2025-04-05"),
    ("Australia/Lord_Howe", "2025-10-04"),
    ("Antarctica/Troll", "2025-10-26"),
    ("Pacific/Apia", "2011-12-30"),
]


@st.composite
def field(draw, low, high, unit=1):
    """A field's text, and the numbers that it stands for."""
    first, last = (draw(st.integers(low, high // unit)) * unit for _ in range(2))
    step = min(draw(st.integers(1, 5)) * unit, high - low + 1)
    cycle = [*range(first, high + 1), *range(low, first)]
    return draw(
        st.sampled_from(
            [
                (f"*/{unit}", range(low, high + 1, unit)),
                (f"*/{step}", range(low, high + 1, step)),
                (f"{first},{last}", [first, last]),
                (f"{first}-{last}/{step}", cycle[: cycle.index(last) + 1 : step]),
            ]
        )
    )


@st.composite
def cases(draw, changes=CHANGES):
    """An expression, a zone, a day near a change of its clock, and the slots for days around."""
    name, day = draw(st.sampled_from(changes))
    zone, middle = ZoneInfo(name), datetime.fromisoformat(day).replace(tzinfo=UTC)
    texts, (minutes, hours, days, weekdays) = zip(
        *map(draw, [field(0, 59, 15), field(0, 23), field(1, 31), field(0, 6)]), strict=True
    )
    any_minute, any_hour, any_day, any_weekday = (text[0] == "*" for text in texts)
    combine = all if any_day or any_weekday else any

    def matches(wall):
        on_day = combine([wall.day in days, wall.isoweekday() % 7 in weekdays])
        return on_day and wall.hour in hours and wall.minute in minutes

    slots, latest = [], None
    for n in range(-9 * 96, 9 * 96):
        instant = middle + n * QUARTER
        wall = instant.astimezone(zone).replace(tzinfo=None)
        if any_minute or any_hour or latest is None:
            walls = [wall]
        else:
            walls = [latest + (k + 1) * QUARTER for k in range((wall - latest) // QUARTER)]
        latest = max(latest or wall, wall)
        slots += [instant] * any(map(matches, walls))
    return "{} {} {} * {}".format(*texts), zone, middle, slots


def check(trigger, middle, slots, start, minutes):
    start = middle + timedelta(minutes=start)
    now = start + timedelta(minutes=minutes)
    expected = [slot for slot in slots if start <= slot <= now]

    found, slot = [], start - timedelta.resolution
    while (slot := trigger.next_after(slot)) and slot.astimezone(UTC) <= now:
        found.append(slot.astimezone(UTC))
        assert found[-1].astimezone(trigger.zone).isoformat() == slot.isoformat()
    assert found == expected
    assert all(one < other for one, other in pairwise(found))
    assert list(slots_between(trigger, Position(None, None, None, 0), start, now)) == expected

    every = trigger.model_copy(update={"misfire": "fire-all"})
    assert due(every, place(every, start), now, limit=1000).slots == expected
    few = every.model_copy(update={"repeat": 40})
    result, (*missed, last) = due(few, place(few, start), now, limit=1), expected[:41] or [None]
    assert result.slots == ([last] if last else [])
    assert result.missed == (Missed(missed[0], missed[-1], len(missed)) if missed else None)


windows = (st.integers(-2880, 120), st.integers(0, 4320))


@settings(max_examples=200)
@given(cases(), *windows)
def test_cron_matches_a_walk(case, start, minutes):
    expression, zone, middle, slots = case
    check(Cron(expression, time_zone=zone), middle, slots, start, minutes)


@settings(max_examples=200)
@given(
    cases(CHANGES[:-1]),
    st.sets(st.integers(-2, 2), max_size=3),
    st.sampled_from([(), (22, 6), (1, 2), (9, 17)]),
    st.sampled_from(["skip", "previous", "next"]),
    *windows,
)
def test_a_calendar_matches_a_walk(case, days, hours, how, start, minutes):
    expression, zone, middle, slots = case
    dates = {middle.date() + day * DAY for day in days}
    way = -1 if how == "previous" else 1

    def wall(instant):
        return instant.astimezone(zone).replace(tzinfo=None)

    def in_hours(instant):
        return hours and (wall(instant).hour - hours[0]) % 24 < (hours[1] - hours[0]) % 24

    def moved(slot):
        if in_hours(slot):
            while in_hours(slot):
                slot += way * QUARTER
            slot += QUARTER - timedelta(seconds=1) if way < 0 else timedelta()
        if (meant := wall(slot)).date() not in dates:
            return slot
        while meant.date() in dates:
            meant += way * DAY
        while wall(slot := meant.replace(tzinfo=zone, fold=0).astimezone(UTC)) != meant:
            meant += timedelta(seconds=1) if meant.second else QUARTER
        return slot

    if how == "skip":
        slots = [slot for slot in slots if not in_hours(slot) and wall(slot).date() not in dates]
    else:
        slots = sorted(set(map(moved, slots)))
    calendar = Calendar(dates=dates, hours="{}:00-{}:00".format(*hours) if hours else None)
    trigger = Cron(expression, time_zone=zone, calendar=calendar, on_excluded=how)
    check(trigger, middle, slots, start, minutes)


pieces = [*"*?,-/#LW0157", "31", "60", "2030", "MON", "DEC", "@", "é", "9" * 30]
terms = st.lists(st.sampled_from(pieces), min_size=1, max_size=4).map("".join)
valid = st.sampled_from(["*", "*", "1", "?", "2-5"])
expressions = st.lists(st.one_of(valid, valid, terms), min_size=4, max_size=8).map(" ".join)


@settings(max_examples=1000)
@given(expressions | st.text(), st.sampled_from([None, "unix", "quartz"]))
def test_the_parser_gives_a_trigger_or_our_own_error(expression, dialect):
    with suppress(ScheduleError):
        trigger = Cron(expression, cron_dialect=dialect, time_zone="Europe/London")
        trigger.next_after(datetime(2025, 1, 1, tzinfo=UTC))
        assert trigger.describe()


words = st.sampled_from(["1h", "* * * * *", "2030-01-01", "sat", "9:00-17:00", "US", "next", ""])
scalars = st.one_of(words, st.none(), st.integers(), st.floats(), st.datetimes(), st.just(date.max))
calendar_keys = st.sampled_from([*Calendar.model_fields, "self", 1])
values = (
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(calendar_keys, scalars, max_size=2)
)


@settings(max_examples=500)
@given(
    st.sampled_from([{"cron": "0 9 * * *"}, {"schedule-interval": "1d"}, {"at": "2030-01-01"}]),
    st.dictionaries(st.sampled_from([*Cron.model_fields, "at", "self", 1]), values, max_size=2),
)
def test_a_table_gives_a_trigger_that_reads_back_or_our_own_error(kind, others):
    try:
        trigger = trigger_from_table(kind | others).resolved("America/New_York", {})
        trigger.check_can_fire()
    except ScheduleError:
        return
    bare = trigger.model_copy(update={"data": {}})
    assert trigger_from_table(trigger.to_table()) == trigger_from_json(trigger.to_json()) == bare
