"""`self.run.log`."""

import logging
from collections.abc import Callable, Mapping

_FORMATTER = logging.Formatter()
_REDACT = "batchjobs_redact"


class RunLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(
        self, logger: logging.Logger, fields: Mapping[str, object], redact: Callable[[str], str]
    ) -> None:
        super().__init__(logger, {**fields, _REDACT: redact})
        logger.addFilter(_mask)


def _mask(record: logging.LogRecord) -> bool:
    """A record without a secret keeps its template and its exception, for handlers to group by."""
    if redact := vars(record).pop(_REDACT, None):
        try:
            text = record.getMessage()
        except (TypeError, ValueError, KeyError):  # a handler would report it, arguments and all
            text = f"{record.msg} {record.args}"
            record.msg, record.args = text, None
        # A handler may send the arguments whole, however little of them the template shows.
        arguments = _spelled_out(record.args)
        if (masked := redact(text)) != text or redact(arguments) != arguments:
            record.msg, record.args = masked, None
        trace = _FORMATTER.formatException(record.exc_info) if record.exc_info else ""
        if (masked := redact(trace)) != trace:
            record.exc_info, record.exc_text = None, masked
    return True


def _spelled_out(arguments: object) -> str:
    try:
        return repr(arguments)
    except Exception:  # a log line must not fail the job
        return ""
