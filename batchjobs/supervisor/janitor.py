"""The actor that deletes finished plans and old history."""

from collections.abc import Iterator
from datetime import timedelta

from batchjobs.store.tables import catalog, history
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.messages import WAKE

_PRUNE_ACTIVE_JOBS = timedelta(seconds=10)
_PRUNE_ALL_JOBS = timedelta(hours=1)
_BREATH_SECONDS = 0.0002


class Janitor(FrameworkActor):
    poll = 5.0

    def on_start(self) -> None:
        self.node.store.on_unsettled = lambda: self.node.janitor.tell(WAKE)
        self._active_due = self._all_due = self.node.clock.uptime()

    def take_turn(self) -> None:
        for executor in self.node.host.executors.values():
            executor.tidy()
        self.node.store.settle()
        for _ in self._chores():
            self.node.store.settle()
            # A gap between transactions, in which a claim or a checkpoint gets its turn.
            if self.node.closed.wait(_BREATH_SECONDS):
                return

    def _chores(self) -> Iterator[None]:
        node, now = self.node, self.node.clock.uptime()
        yield from history.sweep(node.store)
        if now < self._active_due:
            return
        jobs = [node.reporter.untidy.pop() for _ in range(len(node.reporter.untidy))]
        removed: set[str] = set()
        if now >= self._all_due:
            with node.store.read() as tx:
                jobs = catalog.keys(tx, even_removed=True)
                removed = set(jobs).difference(catalog.keys(tx))
            self._all_due = now + _PRUNE_ALL_JOBS
        self._active_due = now + _PRUNE_ACTIVE_JOBS
        framework = node.snapshot.framework
        oldest = node.clock.now() - framework.history_age
        held = node.reporter.waiters.handles
        yield from history.prune(node.store, jobs, removed, held, framework.history_runs, oldest)
        yield from history.sweep(node.store)
