"""The actor that renews the lease and notices what other processes do."""

import time

from batchjobs.store.tables import catalog
from batchjobs.supervisor.actor import FrameworkActor, Post
from batchjobs.supervisor.membership import Membership
from batchjobs.supervisor.messages import Refresh, Visit
from batchjobs.supervisor.node import Node

_ROLL_CALL_SECONDS = 0.5


class Keeper(FrameworkActor):
    poll = 0.075

    def __init__(self, node: Node, post: Post, membership: Membership | None = None) -> None:
        super().__init__(node, post)
        self._membership = membership or Membership(node)
        self._seen: tuple[int, bool] | None = None
        self._next_roll_call = 0.0

    def take_turn(self) -> None:
        self._membership.keep_up()
        with self.node.store.read() as tx:
            state, seen = catalog.app_state(tx), self._seen
            everything = seen is None or seen[1] != state[1] or seen[0] > state[0]
            if seen is None or everything:
                jobs = None
            else:
                jobs = catalog.changed_since(tx, seen[0]) if state != seen else []
        if state != seen or time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
            self._membership.call_the_roll()
        if jobs is None or jobs:
            self.node.publisher.tell(Refresh(jobs))  # it may wait for `add_jobs`, and we must not
            known = self.node.definitions
            self.node.dispatcher.tell(Visit(jobs and [job for job in jobs if job in known]))
        self._seen = state
