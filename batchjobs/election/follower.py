"""Keeps a standby up with the gate, so that it knows where to go on if the gate loses its data."""

import time
from contextlib import suppress

from pydantic import ValidationError

from batchjobs.election import Gate, adoption
from batchjobs.election.candidate import Candidate
from batchjobs.election.state import ALL_JOBS, JobState, KnownStates
from batchjobs.scheduling.changes import Changes
from batchjobs.store.saving import save
from batchjobs.store.tables import catalog

_LOOK_SECONDS = 0.25
_REST_PER_SECOND_OF_WORK = 10
"""So that many jobs make it look less often, and do not burden the gate."""


class Follower:
    def __init__(self, node: Candidate, gate: Gate, known: KnownStates) -> None:
        self._node, self._gate, self._known = node, gate, known
        self._revision: object = None
        self._values: dict[str, bytes] = {}
        self._look_at = 0.0

    def keep_up(self) -> None:
        if time.monotonic() < self._look_at:
            return
        revision = self._gate.revision()
        began = time.thread_time()
        if revision != self._revision:
            jobs = self._node.snapshot.jobs
            gated = [name for name, config in jobs.items() if config.settings.run_on == "one"]
            values = self._gate.read([ALL_JOBS, *gated])
            self._learn({n: value for n, value in values.items() if value != self._values.get(n)})
            self._revision, self._values = revision, values
        rest = (time.thread_time() - began) * _REST_PER_SECOND_OF_WORK
        self._look_at = time.monotonic() + max(_LOOK_SECONDS, rest)

    def _learn(self, values: dict[str, bytes]) -> None:
        states = {}
        for name, value in values.items():
            with suppress(ValidationError):  # the leader reports it
                states[name] = self._known.note(name, JobState.model_validate_json(value))
        states.pop(ALL_JOBS, None)
        if states:
            with self._node.store.write() as tx:  # for after a restart
                changes = Changes(self._node.clock.now())
                for name, job in catalog.load(tx, states).items():
                    adoption.pass_finished_slots(changes, job, states[name])
                save(tx, changes)
