"""Has pykka answer a job actor's messages, on the thread that calls its hooks."""

import contextlib
import functools
import queue
from collections.abc import Callable
from typing import Any

import pykka
from pykka.messages import ProxyCall, ProxyGetAttr, ProxySetAttr

from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.model import Failure


class Mail:
    """Turns each message into a call of `call`, as pykka would call user code bare.

    It would be outside the actor's context and never awaited, and a SystemExit from it would stop
    every actor in the process.
    """

    def __init__(
        self,
        actor: ScheduledJobActor[Any, Any],
        notice: Callable[[], None],
        resolve: Callable[..., Any],
        redact: Callable[[str], str],
    ) -> None:
        self._actor, self._resolve, self._redact = actor, resolve, redact
        self.notice = notice
        self._failure: Failure | None = None
        self._is_awaited = False
        actor.actor_inbox.reader = self
        pykka.ActorRegistry.register(actor.actor_ref)
        if not actor.actor_inbox.empty():
            notice()

    def answer(self) -> Failure | None:
        """Returns the error of a `tell`, which has stopped the actor."""
        self._once("on_start", lambda: None)  # it has been called
        self._actor.actor_inbox.limit_to_waiting()
        with contextlib.suppress(queue.Empty):
            self._actor._start_actor_loop()
        failure, self._failure = self._failure, None
        return failure

    def close(self) -> None:
        """Whoever still waits for an answer gets ActorDeadError."""
        pykka.ActorRegistry.unregister(self._actor.actor_ref)
        self._actor.actor_stopped.set()
        if not self._actor.actor_inbox.empty():
            self.answer()
        self._actor.actor_inbox.reader = None

    def deliver(self, envelope: Any) -> None:
        message, self._is_awaited = envelope.message, envelope.reply_to is not None
        if isinstance(message, ProxyCall):
            envelope.message = _through_call(*message)
        elif type(message).__module__ != ProxyCall.__module__:
            envelope.message = _through_call(("on_receive",), (message,), {})
        elif not isinstance(message, ProxyGetAttr | ProxySetAttr):  # a request to stop
            self._is_awaited = False
            self._once("on_stop", functools.partial(self.call, ("on_stop",), (), {}))

    def call(self, path: tuple[str, ...], args: Any, kwargs: Any) -> Any:
        try:
            method: Any = functools.reduce(getattr, path, self._actor)
            return self._resolve(functools.partial(method, *args, **kwargs))
        except BaseException as error:
            failure = Failure.of(path[-1], error, self._redact)
            self._failure = None if self._is_awaited else failure
            if isinstance(error, Exception) and self._redact(repr(error)) == repr(error):
                raise
            raise RuntimeError(failure.summary) from None  # pykka logs it unmasked

    def _once(self, hook: str, instead: Callable[[], Any]) -> None:
        """Stand in for pykka's next call of a hook."""
        members = vars(self._actor)
        members[hook] = lambda: (members.pop(hook), instead())


def _through_call(*arguments: Any) -> ProxyCall:
    return ProxyCall(("actor_inbox", "reader", "call"), arguments, {})
