"""The kinds of trigger, and reading one back from its stored form."""

import json
from collections.abc import Mapping
from functools import lru_cache

from batchjobs.errors import ScheduleError
from batchjobs.triggers.base import Trigger
from batchjobs.triggers.interval import Interval

KINDS: Mapping[str, type[Trigger]] = {Interval.kind: Interval}
"""Each class of trigger, by the field that marks a table as that kind."""


@lru_cache(maxsize=16_384)
def trigger_from_json(text: str) -> Trigger:
    """The trigger that `Trigger.to_json` wrote, without its `data`."""
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise ScheduleError(f"A stored trigger is not JSON: {error}") from None
    for key, kind in KINDS.items():
        if isinstance(fields, dict) and key in fields:
            return kind(**fields)
    raise ScheduleError(f"A stored trigger is of a kind that this release does not know: {text}")
