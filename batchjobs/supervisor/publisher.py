"""The actor that keeps this node's jobs and the stored ones in step."""

from batchjobs.store.tables import catalog, leases
from batchjobs.supervisor import roster, schedules
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.messages import Refresh, Visit


class Publisher(FrameworkActor):
    """It writes the jobs in `node.unpublished`, which are held meanwhile, and any it is told of."""

    def on_start(self) -> None:
        self._told: set[str] = set()
        self._stale: set[str] | None = None

    def note(self, message: object) -> None:
        if isinstance(message, Visit):
            self._told.update(message.jobs or ())
        elif isinstance(message, Refresh) and self._stale is not None:
            self._stale = None if message.jobs is None else self._stale.union(message.jobs)

    def take_turn(self) -> None:
        node = self.node
        if self._stale != set():
            if adopted := roster.refresh(node, self._stale):
                node.dispatcher.tell(Visit(adopted))
            self._told.update(self._left_behind(self._stale))
            self._stale = set()
        owed = node.unpublished
        if not (jobs := [*owed, *(self._told - owed.keys())]):
            return
        with node.roster_lock:
            schedules.publish(node, jobs, schedules.Mode.UPDATE)
        self._told.clear()
        with node.settings_lock:
            unpublished = node.unpublished.items()
            node.unpublished = {job: mark for job, mark in unpublished if owed.get(job) is not mark}
        node.dispatcher.tell(Visit(jobs))

    def _left_behind(self, among: set[str] | None) -> list[str]:
        """Jobs with the schedule of a node that has gone, if this is the newest that has them."""
        node = self.node
        if node.stopping or node.only_job:
            return []
        with node.store.read() as tx:
            alive = {peer.id: peer.joined or 0 for peer in leases.alive(tx, node.store.backend)}
            authors = catalog.authors(tx, among)
            jobs = [job for job in authors.keys() & node.definitions if authors[job] not in alive]
            newer = [peer for peer in alive if alive[peer] > alive.get(node.id, 0)]
            offers = leases.offers(tx) if jobs and newer else {}
        return [job for job in jobs if not any(job in offers.get(peer, ()) for peer in newer)]
