"""Wires a scheduler together."""

import asyncio
import multiprocessing
from collections.abc import Callable, Iterable
from typing import Any

from prometheus_client import CollectorRegistry

from batchjobs.clock import Clock
from batchjobs.errors import OperationError
from batchjobs.executors.event_loop import running_loop
from batchjobs.executors.sending import Bindings
from batchjobs.jobs.definition import Job, define_all
from batchjobs.monitoring import metrics
from batchjobs.scheduler import Scheduler
from batchjobs.settings import SettingsSource, load_settings
from batchjobs.store import Store
from batchjobs.supervisor import schedules
from batchjobs.supervisor.health import health
from batchjobs.supervisor.membership import follow_database_clock
from batchjobs.supervisor.node import Node


class ScheduledJobsStarter:
    @staticmethod
    def init(
        name: str,
        jobs: Iterable[Job | type],
        bindings: Any = None,
        *,
        settings: SettingsSource | None = None,
        make_bindings: Callable[[], Any] | None = None,
        start: bool = True,
        loop: asyncio.AbstractEventLoop | None = None,
        clock: Clock | None = None,
        registry: CollectorRegistry | None = None,
    ) -> Scheduler:
        """Check the jobs, their settings and the store, and start to run them.

        `bindings` is handed to every job as `self.bindings`; `make_bindings` builds them once in
        each worker process, and here too if none are given. `settings` is a folder, a file, a
        mapping or a list of those, in place of `settings/`. With `start=False` nothing runs here,
        but the scheduler can look and give orders. Metrics go to `registry`, by default
        prometheus-client's own.
        """
        if getattr(multiprocessing.current_process(), "_inheriting", False):
            raise OperationError(
                "init was called as a worker process imported the main module. "
                'Call it under `if __name__ == "__main__":`.'
            )
        if not isinstance(loop, asyncio.AbstractEventLoop | None):
            raise OperationError(f"`loop` must be an asyncio event loop, not {loop!r}.")
        if not isinstance(clock, Clock | None):
            raise OperationError(f"`clock` must be a ManualClock, not {clock!r}.")
        definitions = define_all(jobs)
        declared = [definition.declared for definition in definitions.values()]
        snapshot = load_settings(name, declared, settings)
        own = Bindings(
            make_bindings() if make_bindings and bindings is None else bindings, make_bindings
        )
        store = Store(snapshot.framework.store_url, snapshot.framework.application_name)
        node = Node(definitions, snapshot, store, own, clock or Clock(), loop or running_loop())
        scheduler = Scheduler(node)
        for note in snapshot.notes:
            node.log.warning(note)
        try:
            _check_sendable(node)
            _publish_metrics(node, registry)
            follow_database_clock(node)
            if start:
                scheduler.start()
            else:
                schedules.publish(node, definitions, schedules.Mode.INTRODUCE)
        except BaseException:
            scheduler.shutdown()
            raise
        return scheduler


def _check_sendable(node: Node) -> None:
    for name, definition in node.definitions.items():
        settings = node.snapshot.jobs[name].settings
        if settings.executor != "thread":
            key = definition.declared.key
            node.executors[settings.executor].check(key, definition.source, settings)


def _publish_metrics(node: Node, registry: CollectorRegistry | None) -> None:
    source = metrics.Source(
        node.tally, node.store, lambda: health(node).ok, lambda: getattr(node, "is_leader", None)
    )
    node.on_close.append(metrics.publish(source, registry))
