"""Puts the current run on log records, whichever logger they come from."""

import logging

from batchjobs.jobs.context import current

_FIELDS = ("application", "job", "run", "attempt")


class LogContext(logging.Filter):
    """Add it to a handler, whose format may then use `application`, `job`, `run` and `attempt`."""

    def filter(self, record: logging.LogRecord) -> bool:
        run = current.get(None)
        known = {} if run is None else run.log_fields()
        for field in _FIELDS:
            vars(record).setdefault(field, known.get(field, "-"))
        return True
