"""Settings as they were read, and what was wrong with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ROOT = "scheduledjobs"
FRAMEWORK = "settings"
DEFAULTS = "defaults"
RESERVED = (FRAMEWORK, DEFAULTS, "calendars")


class EnvText(str):
    """A key or value from the environment, which has no letter case or type to go by."""

    __slots__ = ()


@dataclass(frozen=True)
class Layer:
    """All that one file, variable or mapping says, with the root key at the top."""

    source: str
    document: Mapping[Any, Any] = field(repr=False)
    is_secret: bool = False


class Part(NamedTuple):
    """What one layer says in one section: a job's table, `defaults` or `settings`."""

    source: str
    section: str
    values: Mapping[Any, Any]


class Fault(NamedTuple):
    source: str
    key: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


@dataclass
class Report:
    """Faults refuse the settings. Notes tell of what was passed over."""

    faults: list[Fault] = field(default_factory=list)
    notes: list[Fault] = field(default_factory=list)

    def fault(self, source: str, key: str, message: str) -> None:
        self.faults.append(Fault(source, key, message))

    def note(self, source: str, key: str, message: str) -> None:
        self.notes.append(Fault(source, key, message))
