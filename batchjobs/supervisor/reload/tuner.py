"""The actor that puts changed settings into force.

It never touches the store, nor waits for a lock that is held across it, so a stalled database
cannot delay a kill switch. The publisher writes the schedules in its own time.
"""

import logging
from typing import Any

from batchjobs.clock import Uptime
from batchjobs.settings import Feeds, Snapshot, changes
from batchjobs.supervisor.actor import NodeActor
from batchjobs.supervisor.messages import ConsulAnswered, JobsChanged, SettingsChanged
from batchjobs.supervisor.node import Node


class Tuner(NodeActor):
    hears = (ConsulAnswered,)
    poll = 0.6  # for files

    def set_up(self, *wiring: Any) -> None:
        self._feeds: Feeds = wiring[0]

    def take_turn(self) -> Uptime | None:
        tune(self.node, self._feeds)
        return self._feeds.files.next_look(self.node.clock.uptime())

    def on_stop(self) -> None:
        if self.node.closed.is_set():
            self._feeds.files.close()


def tune(node: Node, feeds: Feeds) -> None:
    if feeds.poll(node.clock.uptime()):
        old, new = node.roster.revise(feeds.apply)
        changed = new.changed_jobs(old)
        for run in (run for job in changed for run in node.live.of(job)):
            run.follow_settings()
        has_moved = old.framework.active_datacenter != new.framework.active_datacenter
        node.post.send(SettingsChanged(calendars=old.calendars != new.calendars))
        node.post.send(JobsChanged(None if has_moved else changed))
        _log(node, old, new)
    problems = [f"Settings refused: {problem}" for problem in node.snapshot.problems]
    problems += [trouble for path in feeds.paths if (trouble := path.trouble)]
    if node.snapshot.awaits_consul:
        problems.append("No run starts until every watched path in Consul has been read.")
    node.problems.replace("settings", problems)


def _log(node: Node, old: Snapshot, new: Snapshot) -> None:
    if not node.log.wants(logging.INFO):  # a change of level is told under the louder of the two
        node.log.configure(new.framework)
    for line in changes(old, new):
        node.log.info(line)
    node.log.configure(new.framework)
    outcome = "refused" if set(new.problems) - set(old.problems) else "applied"
    node.reporter.tally.settings[outcome] += 1
    known = set(old.notes)
    for note in new.notes:
        if note not in known:
            node.log.warning(note)
