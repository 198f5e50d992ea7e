"""Our log lines. Handlers and formats are the host's business."""

import logging
import time
from typing import Any

from batchjobs.model.failure import Failure
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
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
                extra |= {
                    "job": run.key,
                    "run": run.id,
                    "attempt": attempt or run.progress.attempts + 1,
                }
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
