"""What is wrong just now, by topic."""

from batchjobs.monitoring.log import Log


class Problems:
    """Logs a problem when it arises and when it goes, not each time it is seen."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._current: dict[str, str] = {}

    def report(self, topic: str, text: str) -> None:
        if self._current.get(topic) != text:
            self._current[topic] = text
            self._log.error(text)

    def clear(self, topic: str) -> None:
        if text := self._current.pop(topic, None):
            self._log.info(f"No longer so: {text}")

    def current(self) -> list[str]:
        return list(self._current.copy().values())
