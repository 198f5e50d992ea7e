"""What batches and runs give: values that are kept, and counts."""

import decimal
import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from pydantic import TypeAdapter

Number: TypeAlias = int | float | Decimal

_MAX = sys.float_info.max
_EXACT = decimal.Context(prec=1000)  # ours, as a job may lower the precision of its thread's


class Kept(NamedTuple):
    """A value as JSON, with the checksum that shows whether it is read back as it was."""

    text: str
    mark: str


class Gain(NamedTuple):
    """What an attempt gave. It takes effect in the write that settles its batch."""

    result: Kept | None = None
    counts: Mapping[str, Number] = {}

    def plus(self, counts: Mapping[str, Number]) -> "Gain":
        return Gain(self.result, summed(self.counts, counts)) if counts else self

    def text(self) -> str:
        return _GAIN.serializer.to_json(self).decode()

    @staticmethod
    def parse(text: str) -> "Gain":
        return _GAIN.validate_json(text)


class LastResult(NamedTuple):
    """What a job or a trigger holds for the next run's `previous_result`."""

    began: int
    """When the work that gave it began, in microseconds."""
    result: Kept | None
    """None if it was too large to pass through a gate."""

    def text(self) -> str:
        return _LAST_RESULT.serializer.to_json(self).decode()

    @staticmethod
    def parse(text: str) -> "LastResult":
        return _LAST_RESULT.validate_json(text)


_GAIN, _LAST_RESULT = TypeAdapter(Gain), TypeAdapter(LastResult)


def is_later(one: str, other: str | None) -> bool:
    """Of two texts of a LastResult. One that is damaged gives way."""
    try:
        return other is None or LastResult.parse(one).began >= LastResult.parse(other).began
    except ValueError:
        return True


def added(total: Number, n: Number) -> Number:
    """As in decimal, so 0.1 and 0.2 make 0.3. Infinite once it is past what a float holds."""
    if not (-_MAX <= total <= _MAX and -_MAX <= n <= _MAX):
        return math.inf
    if type(total) is int and type(n) is int:
        exact: Number = total + n
    else:
        exact = _EXACT.add(Decimal(str(total)), Decimal(str(n)))
        exact = exact if isinstance(total, Decimal) or isinstance(n, Decimal) else float(exact)
    return exact if -_MAX <= exact <= _MAX else math.inf


def summed(counts: Mapping[str, Number], more: Mapping[str, Number]) -> dict[str, Number]:
    return {**counts, **{name: added(counts.get(name, 0), n) for name, n in more.items()}}
