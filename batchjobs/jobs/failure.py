"""Whatever user code raised, as a result."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

_MAX_SUMMARY = 1_000
_MAX_TRACEBACK = 20_000


@dataclass(slots=True)
class Failure:
    hook: str
    error: BaseException
    summary: str
    _trace: str | Callable[[], str] | None

    @classmethod
    def of(cls, hook: str, error: BaseException, redact: Callable[[str], str]) -> "Failure":
        try:
            message = str(error)
        except Exception:
            message = ""
        summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
        frames = error.__traceback__

        def trace() -> str:
            lines = traceback.format_exception(type(error), error, frames and frames.tb_next)
            return storable(redact("".join(lines)), _MAX_TRACEBACK)

        return cls(hook, error, storable(redact(summary)), trace if frames else None)

    @property
    def traceback(self) -> str | None:
        """Made when first wanted: it costs more than all the rest of a failed attempt."""
        if callable(self._trace):
            self._trace = self._trace()
        return self._trace


def storable(text: str, limit: int = _MAX_SUMMARY) -> str:
    """Shorten text from a job, and escape what databases refuse: NUL and lone surrogates."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
