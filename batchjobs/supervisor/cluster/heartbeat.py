"""The actor that renews the lease and notices what other processes do."""

import time
from typing import Any

from batchjobs.store.tables import catalog
from batchjobs.supervisor.actor import NodeActor
from batchjobs.supervisor.cluster.membership import Membership
from batchjobs.supervisor.messages import (
    DefinitionsChanged,
    JobsChanged,
    Leadership,
    Mode,
    SettingsChanged,
)

_ROLL_CALL_SECONDS = 0.5


class Heartbeat(NodeActor):
    """It waits for nothing but the store."""

    hears = Mode, Leadership, SettingsChanged  # each may change what this node offers the others
    poll = 0.075

    def set_up(self, *wiring: Any) -> None:
        self._membership: Membership = wiring[0]
        self._seen: tuple[int, bool] | None = None
        self._next_roll_call = 0.0

    def take_turn(self) -> None:
        self._membership.keep_up()
        with self.node.store.read() as tx:
            state, seen = catalog.app_state(tx), self._seen
            if seen is None or seen[1] != state[1] or seen[0] > state[0]:
                jobs = None
            else:
                jobs = catalog.changed_since(tx, seen[0]) if state != seen else []
        if state != seen or time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
            self._membership.call_the_roll()
        if jobs is None or jobs:
            known = self.node.definitions
            self.node.post.send(JobsChanged(jobs and [job for job in jobs if job in known]))
            self.node.post.send(DefinitionsChanged(jobs))
        self._seen = state
