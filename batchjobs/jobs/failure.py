"""Whatever user code raised, as a result."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

_MAX_SUMMARY = 1_000
_MAX_TRACEBACK = 20_000


@dataclass(frozen=True, slots=True)
class Failure:
    hook: str
    error: BaseException
    summary: str
    traceback: str | None

    @classmethod
    def of(cls, hook: str, error: BaseException, redact: Callable[[str], str]) -> "Failure":
        try:
            message = str(error)
        except Exception:
            message = ""
        summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
        trace = None
        if error.__traceback__ is not None:
            lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
            trace = storable(redact("".join(lines)), _MAX_TRACEBACK)
        return cls(hook, error, storable(redact(summary)), trace)


def storable(text: str, limit: int = _MAX_SUMMARY) -> str:
    """Shorten text from a job, and escape what databases refuse: NUL and lone surrogates."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
