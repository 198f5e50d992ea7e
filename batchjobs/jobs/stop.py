"""Every way in which a run is told to end."""

from typing import NamedTuple

from batchjobs.model.info import RunState


class Stop(NamedTuple):
    state: RunState
    reason: str | None
    traceback: str | None = None


SHUTDOWN = Stop(RunState.INTERRUPTED, "its node shut down")
LEASE_LOST = Stop(RunState.INTERRUPTED, "another node took it over")
DEPOSED = Stop(RunState.CANCELLED, "its node stopped being the leader")


class Halt(BaseException):
    """Unwinds a worker whose run is stopping, or that has been abandoned."""
