"""What the election needs of a node."""

from collections.abc import Container
from typing import Protocol

from batchjobs.clock import Clock
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.problems import Problems
from batchjobs.scheduling.changes import Changes
from batchjobs.settings import Snapshot
from batchjobs.store import Store


class _Reporter(Protocol):
    def committed(self, changes: Changes) -> None: ...


class Candidate(Protocol):
    @property
    def store(self) -> Store: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def snapshot(self) -> Snapshot: ...
    @property
    def live(self) -> Container[str]: ...
    @property
    def log(self) -> Log: ...
    @property
    def problems(self) -> Problems: ...
    @property
    def reporter(self) -> _Reporter: ...
