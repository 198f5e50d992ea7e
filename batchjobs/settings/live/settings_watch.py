"""Everything that can change a snapshot: the files, and the watched paths in Consul."""

import threading
import time
from collections.abc import Callable

from batchjobs.clock import Uptime
from batchjobs.settings.layers import Layer
from batchjobs.settings.live.consul_watch import watched_paths
from batchjobs.settings.live.file_watch import FileWatch
from batchjobs.settings.live.next_snapshot import with_layers
from batchjobs.settings.snapshot import Snapshot

_FIRST_READ_SECONDS = 1.0


class Feeds:
    def __init__(self, snapshot: Snapshot, now: Uptime) -> None:
        self.paths = watched_paths(snapshot.framework)
        self.files = FileWatch(snapshot.sources, snapshot.local, now)
        self._taken = self._latest()

    def watch(self, changed: Callable[[], None], closed: threading.Event) -> None:
        """Start a thread for each path, and give Consul a moment to answer."""
        for path in self.paths:
            name = "batchjobs-consul"
            threading.Thread(None, path.watch, name, (changed, closed), daemon=True).start()
        deadline = time.monotonic() + _FIRST_READ_SECONDS
        for path in self.paths:
            path.tried.wait(deadline - time.monotonic())

    def poll(self, now: Uptime) -> bool:
        """Whether `apply` has anything new."""
        self.files.poll(now)
        return list(map(id, self._latest())) != list(map(id, self._taken))

    def apply(self, snapshot: Snapshot) -> Snapshot:
        latest = local, *paths = self._latest()
        is_read = all(layers is not None for layers in paths)
        remote = [layer for layers in paths for layer in layers or ()] if is_read else None
        revised = with_layers(snapshot, local or snapshot.local, remote)
        self._taken = latest
        return revised

    def _latest(self) -> list[list[Layer] | None]:
        return [self.files.layers, *(path.layers for path in self.paths)]


def with_consul(snapshot: Snapshot) -> Snapshot:
    """Read the watched paths once, here and now. Raises ConsulError."""
    remote: list[Layer] = []
    for path in watched_paths(snapshot.framework):
        try:
            remote += path.read()
        finally:
            path.close()
    return with_layers(snapshot, snapshot.local, remote)
