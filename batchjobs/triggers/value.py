"""The base of triggers and calendars: frozen values that report bad arguments in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from batchjobs.common.wording import Problem, normal_key, problems_in, unquoted
from batchjobs.errors import ScheduleError


class InvalidTriggerError(ScheduleError):
    """Keeps its problems apart, so that each can be traced to the setting that caused it."""

    problems: Sequence[Problem] = ()

    @classmethod
    def of(cls, what: str, problems: Sequence[Problem]) -> Self:
        lines = (f"{'.'.join(map(str, at))}: {text}" if at else text for at, text, _ in problems)
        error = cls(f"Invalid {what}: {'; '.join(lines)}")
        error.problems = problems
        return error


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = problems_in(error, type(self).model_fields)
        else:
            return
        # Raised out here so that pydantic's error, which quotes `data`, is not chained to it.
        raise InvalidTriggerError.of(type(self).__name__, problems)

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Build one from its fields' names, whatever its constructor calls them."""
        value = cls.__new__(cls)
        Value.__init__(value, **fields)
        return value


def fields_in(table: object) -> dict[str, Any]:
    """A table's values under fields' names."""
    if not isinstance(table, Mapping):
        raise ScheduleError(f"should be a table, not {unquoted(table)}")
    fields = {}
    for key, value in table.items():
        if (name := normal_key(str(key)).replace("-", "_")) in fields:
            raise ScheduleError(f"{normal_key(name)}: is given twice, in different spellings")
        fields[name] = value
    return fields
