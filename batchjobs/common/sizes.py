"""The limits on values that users hand over whole: settings, data and request bodies."""

from collections.abc import Mapping

DEEPEST = 32
MOST_VALUES = 2_000_000
LONGEST_NAME = 200

_NESTING = (dict, list, tuple, Mapping)


def check_size(value: object) -> None:
    """Raise ValueError before anything recurses. A YAML table may hold itself, even twice."""
    level, count = [value], 0
    for _ in range(DEEPEST + 1):
        nested = [v for v in level if not isinstance(v, str) and isinstance(v, _NESTING)]
        if not nested:
            return
        if (count := count + sum(map(len, nested))) > MOST_VALUES:
            raise ValueError(f"has more than {MOST_VALUES:,} values, or holds itself")
        level = [part for v in nested for part in (v.values() if isinstance(v, Mapping) else v)]
    raise ValueError(f"is nested more than {DEEPEST} deep, or holds itself")
