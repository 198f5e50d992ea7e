"""The actor that writes changed schedules to the store, and tries until it has."""

from batchjobs.supervisor import schedules
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.messages import Visit


class Publisher(FrameworkActor):
    """It writes the jobs in `node.unpublished`, which are held meanwhile, and any it is told of."""

    def on_start(self) -> None:
        self._told: set[str] = set()

    def note(self, message: object) -> None:
        if isinstance(message, Visit):
            self._told.update(message.jobs or ())

    def take_turn(self) -> None:
        node, owed = self.node, self.node.unpublished
        if not (jobs := [*owed, *(self._told - owed.keys())]):
            return
        with node.roster_lock:
            schedules.publish(node, jobs, schedules.Mode.UPDATE)
        self._told.clear()
        with node.settings_lock:
            unpublished = node.unpublished.items()
            node.unpublished = {job: mark for job, mark in unpublished if owed.get(job) is not mark}
        node.dispatcher.tell(Visit(jobs))
