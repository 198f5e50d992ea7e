"""Batches as JSON, and the proof that they come back unchanged."""

import dataclasses
import marshal
from collections import deque
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_EXACT = frozenset({str, int, bool, bytes, date, type(None)})
_SEQUENCES = (list, tuple, deque)


class NotStorableError(ValueError):
    """A batch would not come back from JSON as it was."""


class Codec:
    """Encodes and decodes by the job's declared batch type."""

    def __init__(self, batch_type: Any) -> None:
        try:
            # Inside a tuple, models and dataclasses take the config too.
            adapter = TypeAdapter(tuple[batch_type], config=_CONFIG)
            adapter.rebuild()
        except (PydanticUserError, NameError, TypeError):
            adapter = TypeAdapter(tuple[Any], config=_CONFIG)
        self._dump = adapter.serializer.to_json
        self._load = adapter.validator.validate_json

    def encode(self, batch: Any) -> str:
        try:
            plain = _plain(batch)
            shape = None if plain else _shape(batch)  # first, as it refuses iterators
            text = self._dump((batch,), by_alias=True, round_trip=True, warnings=False)
            (back,) = self._load(text)
            if (plain and plain == _plain(back)) or _shape(back) == (shape or _shape(batch)):
                return text[1:-1].decode()
        except Exception as error:  # the job's validators and serializers may raise anything
            why = str(error) if isinstance(error, NotStorableError) else "does not fit its type"
            raise NotStorableError(f"a batch of type {type(batch).__name__} {why}") from None
        was, now = (type(part).__name__ for part in _difference(batch, back))
        how = f"a {was} as a {now}" if was != now else f"a {was} with another value or time zone"
        raise NotStorableError(
            f"a batch of type {type(batch).__name__} does not come back from JSON as it was ({how})"
        )

    def decode(self, text: str) -> Any:
        return self._load(f"[{text}]")[0]


def detached(value: Any, depth: int = 20) -> Any:
    """A copy of the plain containers in a value, which shares the objects that they hold."""
    kind = type(value)
    if depth and kind in (list, tuple):
        return kind(detached(item, depth - 1) for item in value)
    if depth and kind is dict:
        return {key: detached(item, depth - 1) for key, item in value.items()}
    return value.copy() if kind in (set, deque, bytearray) else value


def _difference(one: Any, other: Any) -> tuple[Any, Any]:
    """The innermost parts that differ."""
    if type(one) is type(other) and isinstance(one, list | tuple | dict):
        pairs = zip(
            *([*v, *v.values()] if isinstance(v, dict) else v for v in (one, other)), strict=False
        )
        return next((_difference(a, b) for a, b in pairs if _shape(a) != _shape(b)), (one, other))
    return one, other


def _plain(value: Any) -> bytes | None:
    """Exact and quick for built-in types alone. Version 2 does not depend on object identity."""
    try:
        return marshal.dumps(value, 2)
    except ValueError:
        return None


def _shape(value: Any) -> Any:
    """A form that compares equal only if values, types and zones all do."""
    kind = type(value)
    if kind in _EXACT:
        return kind, value
    if kind is float or kind is Decimal:
        return kind, str(value)
    if hasattr(kind, "__dataclass_fields__"):
        names = getattr(value, "__dict__", None) or [f.name for f in dataclasses.fields(value)]
        return kind, *[(name, _shape(getattr(value, name))) for name in sorted(names)]
    if isinstance(value, _SEQUENCES):
        kinds = frozenset(map(type, value))
        if len(kinds) == 1 and kinds <= _EXACT:
            return kind, kinds, tuple(value)
        return kind, tuple(map(_shape, value))
    if isinstance(value, dict):
        return kind, {_shape(key): _shape(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(_shape, value))
    if isinstance(value, datetime | time):
        # A zone with one offset is the same under any name; one with rules is not.
        has_rules = value.tzinfo is not None and value.tzinfo.utcoffset(None) is None
        return kind, value.isoformat(), has_rules
    if isinstance(value, BaseModel):
        parts = (*vars(value).values(), value.model_extra, value.__pydantic_private__)
        return kind, tuple(map(_shape, parts))
    if isinstance(value, Iterator):
        raise NotStorableError("is or holds an iterator, which encoding would use up")
    return kind, value
