"""Following one Consul path with blocking queries."""

import threading
from collections.abc import Callable

from batchjobs.errors import ConsulDeniedError
from batchjobs.settings.layers import ROOT, Layer
from batchjobs.settings.models import FrameworkSettings
from batchjobs.settings.sources.consul_keys import ConsulKeys, Values

WAIT_SECONDS = 30.0
PATIENCE_SECONDS = 5.0
"""How long an answer may be overdue before Consul counts as frozen."""
_RETRY_SECONDS = (0.05, 0.1, 0.25, 0.5, 1.0)
_REST_SECONDS = 0.025


class ConsulPath:
    def __init__(self, address: str | None, path: str) -> None:
        from batchjobs.consul import Consul

        self.prefix = f"{path}/" if path else ""  # "app" alone would match "app2" as well
        self.layers: list[Layer] | None = None
        """As last read, or None until then."""
        self.trouble: str | None = None
        self.tried = threading.Event()
        """The first read has ended, well or badly."""
        self._client = Consul(address, timeout=PATIENCE_SECONDS)
        self._waiter = Consul(address, timeout=WAIT_SECONDS * 17 / 16 + PATIENCE_SECONDS)
        self._keys = ConsulKeys(self.prefix)
        self._values: Values | None = None
        self._index: str | None = None

    def watch(self, changed: Callable[[], None], closed: threading.Event) -> None:
        """Blocks until `closed` is set and the query in flight has ended."""
        failures = 0
        while not closed.is_set():
            before, rest = (self._values, self.trouble), 0.0
            try:
                self.read()
                self.trouble, failures = None, 0
            except Exception as error:  # whatever it is, a dead watch would miss a kill switch
                self.trouble = f"The settings in {self.prefix or '/'} cannot be read. {error}"
                rest = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                failures += 1
            self.tried.set()
            if before != (self._values, self.trouble):
                changed()
            else:
                rest = rest or _REST_SECONDS  # a watch on an empty path wakes on any write
            closed.wait(rest)
        self.close()

    def read(self) -> list[Layer]:
        """From the second call on, it first waits for a change."""
        # After an error, start afresh: a restarted Consul counts its index from the beginning.
        index, self._index = self._index, None
        try:
            index, values = self._list(index)
            self._check_access(values)
            if not values and values != self._values:  # access may have been granted in between
                index, values = self._list(None)
        except ConsulDeniedError as error:
            rule = f'key_prefix "{self.prefix}" {{ policy = "list" }}'
            raise ConsulDeniedError(f"{error}. Its token needs {rule}") from None
        if values != self._values:
            self.layers, self._values = self._keys.layers(values), values
        self._index = index
        return self.layers or []

    def close(self) -> None:
        self._client.close()
        self._waiter.close()

    def _list(self, index: str | None) -> tuple[str, Values]:
        client, wait = self._waiter if index else self._client, f"{WAIT_SECONDS}s"
        index, items = client.kv.get(self.prefix, recurse=True, index=index, wait=wait)
        return index, {i["Key"]: i["Value"] or b"" for i in items or () if i["Key"][-1] != "/"}

    def _check_access(self, values: Values) -> None:
        """A listing just leaves out what the token may not read. Only a single read is denied."""
        gone = sorted(key for key in self._values or () if key not in values and key[0] != "/")
        root = f"{self.prefix}{ROOT}"
        if gone or not any(key.startswith(root) for key in values):
            self._client.check_readable(gone[0] if gone else f"{root}/")


def watched_paths(framework: FrameworkSettings) -> list[ConsulPath]:
    """Lowest first."""
    return [ConsulPath(framework.consul_address, path) for path in framework.watched_paths]
