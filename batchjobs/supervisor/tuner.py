"""The actor that puts changed settings into force.

It never touches the store, nor waits for a lock that is held across it, so a stalled database
cannot delay a kill switch. The publisher writes the schedules in its own time.
"""

import logging
from functools import partial

from batchjobs.clock import Uptime
from batchjobs.scheduling.schedules import stored_part
from batchjobs.settings import Feeds, Snapshot, changes
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.messages import WAKE, Visit
from batchjobs.supervisor.node import Node


def start(node: Node) -> None:
    """Call it before the schedules are first published, so that they have Consul's say."""
    node.feeds = Feeds(node.snapshot, node.clock.uptime())
    node.feeds.watch(partial(node.tuner.tell, WAKE), node.closed)
    _tune(node)
    node.unpublished = {}
    Tuner.start(node, node.tuner)


class Tuner(FrameworkActor):
    poll = 0.6  # for files; Consul's watchers wake it

    def take_turn(self) -> Uptime | None:
        _tune(self.node)
        return self.node.feeds.files.next_look(self.node.clock.uptime())

    def on_stop(self) -> None:
        self.node.feeds.files.close()


def _tune(node: Node) -> None:
    if node.feeds.poll(node.clock.uptime()):
        _log(node, *_apply(node))
    problems = [f"Settings refused: {problem}" for problem in node.snapshot.problems]
    problems += [trouble for path in node.feeds.paths if (trouble := path.trouble)]
    if node.snapshot.awaits_consul:
        problems.append("No run starts until every watched path in Consul has been read.")
    node.problems.replace("settings", problems)


def _apply(node: Node) -> tuple[Snapshot, Snapshot]:
    with node.settings_lock:
        old = node.snapshot
        new = node.feeds.apply(old)
        changed = new.changed_jobs(old)
        owed = [job for job in changed if stored_part(old.jobs[job]) != stored_part(new.jobs[job])]
        owed += [job for job in new.jobs if old.obstacle(job) and not new.obstacle(job)]
        # Marked first, so that no visit pairs the new settings with the old stored schedule.
        node.unpublished = node.unpublished | dict.fromkeys(owed, object())
        node.set_roster(new, node.definitions)
    for job in changed:
        for run in node.live.get(job, {}).copy().values():
            node.steer(run)
    node.keeper.tell(WAKE)  # the other nodes must learn of a switch
    has_moved = old.framework.active_datacenter != new.framework.active_datacenter
    node.dispatcher.tell(Visit(None if has_moved else changed))
    # Any job may have a trigger that was added at run time and names a calendar.
    node.publisher.tell(WAKE if old.calendars == new.calendars else Visit(new.jobs))
    return old, new


def _log(node: Node, old: Snapshot, new: Snapshot) -> None:
    if not node.log.wants(logging.INFO):  # a change of level is told under the louder of the two
        node.log.configure(new.framework)
    for line in changes(old, new):
        node.log.info(line)
    node.log.configure(new.framework)
    node.reporter.tally.settings[
        "refused" if set(new.problems) - set(old.problems) else "applied"
    ] += 1
    known = set(old.notes)
    for note in new.notes:
        if note not in known:
            node.log.warning(note)
