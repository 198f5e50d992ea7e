"""The actor that calls listeners, so that a slow one holds up no job."""

import inspect
from collections import deque

from batchjobs.forks import ChildEndsHere
from batchjobs.model.events import Event
from batchjobs.model.failure import Failure
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.reporter import Listener


class Notifier(FrameworkActor):
    def take_turn(self) -> None:
        events: deque[Event] = self.node.reporter.events
        while events:
            event = events.popleft()
            for listener in self.node.reporter.listeners:
                self._call(listener, event)

    def on_stop(self) -> None:
        self.take_turn()

    def _call(self, listener: Listener, event: Event) -> None:
        self.signal.call = event
        try:
            with ChildEndsHere():
                outcome = listener(event)
            if inspect.isawaitable(outcome):
                self.node.host.loop.schedule(outcome).result()
        except BaseException as error:
            failure = Failure.of("listener", error, self.node.redact)
            self.node.log.error(f"A listener failed on {event.kind}:\n{failure.traceback}")
        finally:
            self.signal.call = None
