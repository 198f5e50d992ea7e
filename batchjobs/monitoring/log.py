"""Our log lines, and the problems that they tell of. Handlers and formats are the host's."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from batchjobs.model import Failure, RunRecord, RunState
from batchjobs.settings import FrameworkSettings

_FAILURES_PER_SECOND = 20


class Log:
    """Writes to the logger `batchjobs.<application>`."""

    def __init__(self, framework: FrameworkSettings) -> None:
        self._app = framework.application_name
        self._logger = logging.getLogger(f"batchjobs.{self._app}")
        self._said: set[str] = set()
        self._second, self._failures = 0, 0
        self.configure(framework)

    def configure(self, framework: FrameworkSettings) -> None:
        """A level that the user set rules; by default the host's does, from INFO up."""
        self._level = logging.getLevelNamesMapping()[framework.framework_log_level]
        is_set = "framework_log_level" in framework.model_fields_set
        self._logger.setLevel(self._level if is_set else logging.NOTSET)

    def wants(self, level: int) -> bool:
        return level >= self._level and self._logger.isEnabledFor(level)

    def say(self, level: int, text: str, run: RunRecord | None = None, attempt: int = 0) -> None:
        if self.wants(level):
            extra: dict[str, Any] = {"application": self._app}
            if run is not None:
                attempt = attempt or run.progress.attempts + 1
                extra |= {"job": run.key, "run": run.id, "attempt": attempt}
                text = f"{run.key} [{run.id}]: {text}"
            # Indented, so that no line of a job's text can pass for a record of its own.
            self._logger.log(level, "%s", text.replace("\n", "\n  "), extra=extra)

    def info(self, text: str) -> None:
        self.say(logging.INFO, text)

    def warning(self, text: str) -> None:
        self.say(logging.WARNING, text)

    def error(self, text: str) -> None:
        self.say(logging.ERROR, text)

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.warning(text)

    def run_started(self, run: RunRecord, *, resumed: bool) -> None:
        if self.wants(logging.INFO):
            verb = "resumed" if resumed else "started"
            self.say(logging.INFO, f"{verb}, for {run.local(run.scheduled_at)}", run)

    def run_ended(self, run: RunRecord) -> None:
        level = logging.ERROR if run.state is RunState.FAILED else logging.INFO
        if self.wants(level):
            progress, text = run.progress, str(run.state)
            if progress.total is not None:
                text += f", {progress.succeeded} of {progress.total} batches done"
            self.say(level, f"{text}: {run.reason}" if run.reason else text, run)

    def attempt_failed(self, run: RunRecord, failure: Failure, outcome: str, attempt: int) -> None:
        """Text, not exc_info: it is redacted, and keeps no frame alive. A flood is cut short."""
        second = int(time.monotonic())
        self._failures = self._failures + 1 if second == self._second else 1
        self._second = second
        if self._failures <= _FAILURES_PER_SECOND:
            text = f"{failure.hook} failed, and {outcome}: {failure.summary}"
            if failure.traceback:
                text += f"\n{failure.traceback.rstrip()}"
            if self._failures == _FAILURES_PER_SECOND:
                text += "\nFurther failures in this second are not logged."
            self.say(logging.WARNING, text, run, attempt)


class Problems:
    """Logs a problem when it arises and when it goes, not each time it is seen."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._current: dict[str, str] = {}
        self._groups: dict[str, set[str]] = {}

    def report(self, topic: str, text: str) -> None:
        if self._current.get(topic) != text:
            self._current[topic] = text
            self._log.error(text)

    def clear(self, topic: str) -> None:
        if text := self._current.pop(topic, None):
            self._log.info(f"No longer so: {text}")

    def replace(self, group: str, texts: Iterable[str]) -> None:
        """Make these the group's only problems."""
        topics = {f"{group}: {text}": text for text in texts}
        for topic in self._groups.get(group, set()) - topics.keys():
            self.clear(topic)
        for topic, text in topics.items():
            self.report(topic, text)
        self._groups[group] = set(topics)
        if not topics:
            del self._groups[group]

    def __bool__(self) -> bool:
        return bool(self._current)

    def current(self) -> list[str]:
        return list(self._current.copy().values())
