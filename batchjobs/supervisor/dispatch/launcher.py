"""Makes what runs on this node agree with what a claim cycle found in the store."""

from collections.abc import Iterable

from batchjobs.executors.live_run import LiveRun
from batchjobs.model import LEASE_LOST, SHUTDOWN, JobRecord, Reason, RunRecord, RunState, Stop
from batchjobs.scheduling import rules
from batchjobs.settings import JobSettings
from batchjobs.store import StoreLedger
from batchjobs.supervisor.dispatch.claim_cycle import ClaimCycle
from batchjobs.supervisor.messages import DeadlinesMoved, RunLeft
from batchjobs.supervisor.node import Node


class Launcher:
    """Part of the dispatcher."""

    def __init__(self, node: Node) -> None:
        self._node, self._host = node, NodeHost(node)
        self._working = {run for run in node.live.all() if not run.state.hold}
        """The runs that take room: those that are not held."""
        self._launched = 0

    def room(self, ended: Iterable[LiveRun] = ()) -> int:
        taken = len(self._working) - len(self._working.intersection(ended))
        return self._node.snapshot.framework.max_concurrent_runs - taken

    def progress(self) -> tuple[int, int]:
        """It changes when a run starts or makes progress."""
        return self._launched, sum([run.state.pulse.beats for run in self._working])

    def forget(self, run: LiveRun) -> None:
        self._working.discard(run)
        if self._node.live.remove(run):
            self._node.reporter.tally.run_left(run.record)

    def follow(self, cycle: ClaimCycle, names: Iterable[str]) -> list[RunRecord]:
        """Returns the runs whose hold has ended, but that must wait for room."""
        released = [run for name in names for run in self._follow(cycle, name)]
        room = max(self.room(), 0)
        self._working.update(released[:room])
        for place, run in enumerate(released):
            run.hold(None if place < room else Reason.NO_ROOM)
        return [run.record for run in released[room:]]

    def _follow(self, cycle: ClaimCycle, name: str) -> Iterable[LiveRun]:
        """It also starts a run whose claim was committed though the answer never came."""
        node, job, released = self._node, cycle.jobs.get(name), []
        records = job.runs if job else ()
        if not records and name not in node.live:
            return ()
        is_known = name in cycle.outlook.lineup.definitions
        ours = {r.id: r for r in records if r.node == node.id and r.state is RunState.RUNNING}
        for live in node.live.of(name):
            record = ours.pop(live.record.id, None)
            if job is None or record is None or record.token != live.record.token:
                live.request_stop(LEASE_LOST)
            elif is_known and self._pass_orders(cycle, job, record, live):
                released.append(live)
        for record in ours.values():
            if job is not None and is_known:
                self._launch(cycle, job, record)
        return released

    def _launch(self, cycle: ClaimCycle, job: JobRecord, record: RunRecord) -> None:
        node, (snapshot, definitions, _) = self._node, cycle.outlook.lineup
        config, own = snapshot.jobs[job.job], record.copy()
        own.app, own.store = node.store.app, node.store.backend.location
        ledger, data = StoreLedger(node.store, own), cycle.trigger_data(job, record)
        live = LiveRun(own, definitions[job.job], config.settings, self._host, ledger, data)
        node.live.add(live)
        self._launched += 1
        self._working.add(live)
        self._pass_orders(cycle, job, record, live)
        node.reporter.run_started(own, resumed=cycle.started.get(own.id, False))
        live.start()

    def _pass_orders(
        self, cycle: ClaimCycle, job: JobRecord, record: RunRecord, live: LiveRun
    ) -> bool:
        """True if it was held and no longer is, so that it needs room again."""
        verdict = rules.GO if record.id in cycle.started else cycle.verdict(job, record)
        is_released = verdict is rules.GO and live not in self._working
        if not is_released:
            live.hold(verdict.reason)
        if verdict is not rules.GO:
            self._working.discard(live)
        live.state.pulse.note_skips(rules.busy_skips(job))
        if record.cancel:
            live.request_stop(Stop(RunState.CANCELLED, record.cancel))
        elif (barrier := cycle.outlook.barrier(job.job)) and barrier.stop:
            if not live.record.progress.complete:
                live.request_stop(barrier.stop)
        elif self._node.is_stopping:
            live.request_stop(SHUTDOWN)
        return is_released


class NodeHost:
    """The node, as its runs see it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._has_barriers = node.snapshot.framework.has_barriers
        self.is_gated = bool(node.snapshot.framework.leader_election)
        self.clock, self.places = node.clock, node.places
        self.spawn, self.report = node.places.threads.spawn, node.reporter.notice

    def settings_of(self, record: RunRecord) -> JobSettings | None:
        config = self._node.snapshot.jobs.get(record.job)
        return config.settings if config else None

    def obstacle(self, record: RunRecord) -> str | None:
        node = self._node
        if node.lease.overdue:
            return "the lease is overdue"
        barrier = self._has_barriers and node.outlook.barrier(record.job, record)
        return barrier.reason if barrier else None

    def redact(self, text: str) -> str:
        return self._node.snapshot.redact(text)

    def deadlines_moved(self) -> None:
        self._node.post.send(DeadlinesMoved())

    def run_left(self, run: LiveRun) -> None:
        self._node.post.send(RunLeft(run))
