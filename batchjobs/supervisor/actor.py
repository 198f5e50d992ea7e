"""What pykka lacks and the framework's actors need: a timer, and a restart after a crash."""

import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, ClassVar

import pykka
from pykka._envelope import Envelope

from batchjobs import forks
from batchjobs.clock import Signal, Uptime
from batchjobs.errors import StoreError
from batchjobs.model.failure import Failure

if TYPE_CHECKING:
    from batchjobs.supervisor.node import Node

_TURN = object()
_MESSAGES_PER_TURN = 2_000
_RESTART_DELAY = 0.2
_STORE_RETRY = 0.2


class Post:
    """The lasting address of whichever actor holds a duty now."""

    def __init__(self) -> None:
        self.ref: pykka.ActorRef[Any] | None = None
        self.thread: threading.Thread | None = None

    def tell(self, message: object) -> None:
        """A message to a dead actor is dropped: its successor looks at everything."""
        if self.ref is not None:
            self.ref.actor_inbox.put(Envelope(message))


class _Inbox:
    """Gives the actor a turn after each burst of messages, and when its timer runs out."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.until: Uptime | None = None
        self.poll: float | None = None
        self._messages: deque[Envelope[Any]] = deque()
        self._since_turn = 1

    def put(self, envelope: Envelope[Any], /) -> None:
        self._messages.append(envelope)
        self.signal.set()

    def get(self) -> Envelope[Any]:
        if not self._since_turn and not self._messages:
            self.signal.wait(self.until, poll=self.poll)
        if self._messages and self._since_turn < _MESSAGES_PER_TURN:
            self._since_turn += 1
            return self._messages.popleft()
        self._since_turn = 0
        return Envelope(_TURN)

    def empty(self) -> bool:
        return not self._messages


class FrameworkActor(pykka.ThreadingActor):
    """Messages only take `note` of things; the work is done in `take_turn`."""

    poll: ClassVar[float | None] = None
    """The most real seconds between turns."""

    def __init__(self, node: "Node", post: Post) -> None:
        super().__init__()
        self.node = node
        self._post = post
        self._name = type(self).__name__.lower()
        self.signal = node.clock.signal()
        self.actor_inbox = self._inbox = _Inbox(self.signal)
        self.actor_ref.actor_inbox = self._inbox
        post.ref = self.actor_ref

    def note(self, message: Any) -> None:
        """Take in a message."""

    def take_turn(self) -> Uptime | None:
        """Do what is due, and say when to have the next turn. A StoreError brings one soon."""
        raise NotImplementedError

    def on_receive(self, message: Any) -> None:
        if message is not _TURN:
            return self.note(message)
        if self.node.closed.is_set():
            return self.stop()
        try:
            self._inbox.until, self._inbox.poll = self.take_turn(), self.poll
            self.node.problems.clear(self._name)
        except StoreError as error:
            self._inbox.until, self._inbox.poll = None, _STORE_RETRY
            self.node.problems.report(self._name, str(error))
        return None

    def _handle_failure(self, exception_type: Any, exception_value: Any, traceback: Any) -> None:
        failure = Failure.of(self._name, exception_value, self.node.redact)
        self.node.log.error(f"The {self._name} crashed:\n{failure.traceback}")
        pykka.ActorRegistry.unregister(self.actor_ref)
        self.actor_stopped.set()

    def _start_actor_loop(self) -> None:
        self._post.thread = forks.start_thread(f"batchjobs-{self._name}", self._live)

    def _live(self) -> None:
        self._post.thread = threading.current_thread()  # it may be here before `start` returns
        try:
            self._actor_loop()
            if not self.node.closed.is_set():
                self.node.problems.report(self._name, f"The {self._name} is down and restarting.")
                self.signal.close()
                time.sleep(_RESTART_DELAY)
                type(self).start(self.node, self._post)
        finally:
            self.signal.close()
