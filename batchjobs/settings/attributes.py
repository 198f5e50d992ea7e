"""The settings that a job's class gives as attributes, such as `retries = 0`."""

from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from difflib import get_close_matches
from enum import Enum
from inspect import isfunction
from numbers import Number
from typing import Any

from batchjobs.settings.merge.field_types import Shape, shape_of
from batchjobs.settings.models import JobSettings, Overlap
from batchjobs.triggers import Cron, Interval

_SCALAR = (str, Number, timedelta, date, time, Enum)
_WRITTEN_OUT = (*_SCALAR, list, tuple, set, frozenset, Mapping, type(None))
_EVERYDAY_NAMES = {"data": Mapping, "executor": str}
"""Classes often keep rows or a pool under these, so only a value of this type is the setting."""
_BUILT_IN = {*JobSettings.model_fields, *Overlap.model_fields}
_OF_TRIGGERS = {*Cron.model_fields, *Interval.model_fields} - {"name", "group", "start", "end"}
_NEAR = 0.75


def settings_among(members: Mapping[str, Any], model: type[JobSettings]) -> dict[str, Any]:
    """Their values are checked later, with those of every other source."""
    return {
        name: dict(value) if isinstance(value, Mapping) else value  # the class may change its own
        for name, value in members.items()
        if (name in _BUILT_IN or name in model.model_fields)
        and _is_setting(name, value, shape_of(model, Overlap).at(name))
    }


def near_misses(members: Mapping[str, Any], model: type[JobSettings]) -> Iterator[tuple[str, str]]:
    """Each attribute that looks like a setting and that no method uses, with advice."""
    names, settings = {*_BUILT_IN, *model.model_fields}, settings_among(members, model)
    used = {name for m in members.values() if isfunction(m) for name in m.__code__.co_names}
    for name, value in members.items():
        if name in settings or name in used or name in _EVERYDAY_NAMES or _is_code(value):
            continue
        if name in names:
            if value is not None:
                yield name, f"that setting takes no value of the type {type(value).__name__}"
        elif isinstance(value, _SCALAR) and name[0].islower():
            if name in _OF_TRIGGERS:
                yield name, "give it to the trigger in `schedule`"
            elif meant := get_close_matches(name, names - settings.keys(), 1, _NEAR):
                yield name, f"did you mean `{meant[0]}`?"


def _is_setting(name: str, value: object, shape: Shape) -> bool:
    if name in _EVERYDAY_NAMES:
        return isinstance(value, _EVERYDAY_NAMES[name])
    if value is None and name not in _BUILT_IN:
        return shape.is_optional  # otherwise it holds a place that `on_start` fills
    return not _is_code(value) and (isinstance(value, _WRITTEN_OUT) or shape.takes(type(value)))


def _is_code(value: object) -> bool:
    """A method, a property or the like."""
    return callable(value) or hasattr(type(value), "__get__")
