"""What keeps a node from a job: another node leads, or another datacenter is active."""

from typing import NamedTuple

from batchjobs.model.info import RunState
from batchjobs.model.reasons import DEPOSED, Reason, Stop
from batchjobs.model.records import RunRecord
from batchjobs.settings import FrameworkSettings


class Barrier(NamedTuple):
    """It holds every run, and holds slots unless it `skips` them."""

    reason: str
    stop: Stop | None = None
    """For the runs in progress."""
    skips: bool = False


NO_ACTIVE_DATACENTER = Barrier("active-datacenter is not set")
_NOT_LEADER = Barrier("this node is not the leader", DEPOSED)
_NOT_ADMITTED = Barrier("the gate has yet to record its slot")
_INACTIVE = Reason.INACTIVE
_MOVED = Barrier(_INACTIVE, Stop(RunState.INTERRUPTED, _INACTIVE))
_ABANDONED = Barrier(_INACTIVE, Stop(RunState.CANCELLED, _INACTIVE), skips=True)


def of_gate(admitted: frozenset[str] | None, run: RunRecord | None) -> Barrier | None:
    """`admitted` is the job's runs that the gate knows of, if this node leads."""
    if admitted is None:
        return _NOT_LEADER
    return _NOT_ADMITTED if run and run.trigger is not None and run.id not in admitted else None


def of_datacenter(
    framework: FrameworkSettings, *, is_covered: bool, may_resume: bool
) -> Barrier | None:
    """A job is covered if an active node on this store has it. A skip would rob that node."""
    if framework.is_active(framework.datacenter):
        return None
    if framework.active_datacenter is None:
        return NO_ACTIVE_DATACENTER
    if is_covered:
        return _MOVED if may_resume else _ABANDONED._replace(skips=False)
    return _ABANDONED
