"""A job's actor in this process, be that the node or a worker. It is made only here."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any, Protocol

from batchjobs.errors import JobError
from batchjobs.executors.mail import Mail
from batchjobs.forks import ChildEndsHere
from batchjobs.jobs import context
from batchjobs.jobs.definition import Job, actor_class, own_hooks
from batchjobs.model import Failure, RunRecord
from batchjobs.runs.steps import Call, Place, Reply


class Surroundings(Protocol):
    """What the place gives the actor."""

    @property
    def data(self) -> Mapping[str, Any]: ...
    def bindings(self) -> Any: ...
    def redact(self, text: str) -> str: ...
    def run_coroutine(self, awaitable: Awaitable[Any], variables: contextvars.Context) -> Any: ...
    def note_progress(self) -> None: ...

    def wait_for_stop(self, seconds: float) -> bool:
        """Whether the current call has been asked to stop, waiting at most so long for that."""


class LocalActor:
    """Every call must come on the same thread, and the first is for `on_start`."""

    def __init__(self, job: Job, record: RunRecord, surroundings: Surroundings) -> None:
        self.record = record
        self.attempt, self.batch_id = 1, record.id
        self.actor: Any = None
        self._job, self._surroundings = job, surroundings
        self.redact: Callable[[str], str] = surroundings.redact
        # Empty, so that nothing passes from one run to the next on a reused thread.
        self._variables = contextvars.Context()
        self._fork_guard = ChildEndsHere()
        self._mail: Mail | None = None
        self._saw_stop = False
        self._counts: dict[str, float] = {}

    def answer(
        self, call: Call, attempt: int, batch_id: str, settings: Any, notice: Any = None
    ) -> Reply:
        """What the hook raises is a Failure. With `notice`, a new actor can be sent messages."""
        self.attempt, self.batch_id, self._saw_stop, hook = attempt, batch_id, False, call.hook
        try:
            if self.actor is None:
                hook = "create"
                self._create(notice)
                hook = call.hook
            self.actor.settings = settings
            if call.instead is not None:
                self._variables.run(context.actor_context.set, self._variables)
                return self._reply(self._resolve(call.instead, self.actor))
            if hook == "on_start" and hook not in own_hooks(actor_class(self._job)):
                return self._reply(None)
            return self._reply(self._resolve(getattr(self.actor, hook), *call.arguments()))
        except BaseException as error:
            # In no variable: the error holds this frame, and a cycle would keep the batch alive.
            return self._reply(Failure.of(hook, error, self.redact))

    def answer_mail(self) -> Reply:
        assert self._mail is not None
        reply = self._reply(self._mail.answer())
        reply.lost = [Place.NODE] if self.actor.actor_stopped.is_set() else ()
        return reply

    def unregister(self) -> None:
        """From any thread."""
        mail, self._mail = self._mail, None
        if mail is not None:
            mail.close()

    def close(self) -> None:
        self.unregister()
        # Both refer back to this, and the run's memory must not wait for the collector.
        self.actor = self._variables = None  # type: ignore[assignment]

    def _create(self, notice: Callable[[], None] | None) -> None:
        view, bindings = context.RunContext(self), self._surroundings.bindings()
        self._variables.run(context.current.set, view)
        actor = self._resolve(self._job.create, bindings)
        if not isinstance(actor, kind := actor_class(self._job)):
            raise JobError(f"create() must return a {kind.__name__}, not {type(actor).__name__}")
        actor.bindings, actor.run, self.actor = bindings, view, actor
        if notice is not None:
            self._mail = Mail(actor, notice, self._resolve, self.redact)

    def _resolve(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._fork_guard:
            outcome = self._variables.run(function, *args)
        if outcome is not None and inspect.isawaitable(outcome):
            return self._surroundings.run_coroutine(outcome, self._variables)
        return outcome

    def _reply(self, outcome: Any) -> Reply:
        """Counts go only with the reply, so that a call that a crash cuts short adds nothing."""
        counts, self._counts = self._counts, {}
        return Reply(outcome, counts, self._saw_stop)

    # What `self.run` reads

    @property
    def data(self) -> Mapping[str, Any]:
        return self._surroundings.data

    def notice_stop(self) -> bool:
        self._saw_stop = self._saw_stop or self._surroundings.wait_for_stop(0)
        return self._saw_stop

    def sleep(self, delay: timedelta) -> None:
        if delay and not self._saw_stop:
            self._saw_stop = self._surroundings.wait_for_stop(delay.total_seconds())

    def count(self, name: str, n: float) -> None:
        self._counts[name] = context.added(self._counts.get(name, 0), n)
        self._surroundings.note_progress()
