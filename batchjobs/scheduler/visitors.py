"""Two schedulers that drop in on a store, and follow no schedule."""

from collections.abc import Mapping
from typing import Any

from batchjobs.errors import OperationError
from batchjobs.model.info import RunState
from batchjobs.operations import run_commands
from batchjobs.operations.definitions import Registry
from batchjobs.scheduler.handle import RunHandle
from batchjobs.scheduler.scheduler import Scheduler
from batchjobs.store import catalog
from batchjobs.supervisor import rules
from batchjobs.supervisor.changes import Changes


class Attached(Scheduler):
    """It has no jobs' code, so it only looks and gives orders."""

    def _registry(self) -> Registry:
        with self._node.store.read() as tx:
            return Registry(catalog.code_paths(tx))


class SingleRun(Scheduler):
    """It stays in standby, so it claims no slot and takes nobody else's runs."""

    def run_here(self, key: str, data: Mapping[str, Any] | None) -> RunHandle:
        """The run is asked for and taken in one transaction, so no other node can get it."""
        self.start()
        node = self._open_node
        with node.store.write() as tx:
            changes = Changes(node.clock.now())
            job, run = run_commands.request(tx, changes, key, data)
            if run.state is not RunState.SKIPPED:
                conditions = rules.Conditions(
                    do_process=node.snapshot.jobs[job.job].settings.do_process,
                    all_paused=catalog.app_state(tx)[1],
                    unsettled=node.snapshot.obstacle(job.job),
                    barrier=node.barrier(job.job, run),
                )
                reason = rules.verdict(conditions, job, run).reason
                if reason or run not in rules.startable(job):
                    raise OperationError(
                        f"{job.key} cannot run here and now: {reason or rules.OVERLAP}."
                    )
                changes.start(job, run, node.id)
            changes.write(tx)
        self._committed(changes)
        return RunHandle(self, run.id)
