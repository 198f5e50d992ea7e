"""A job's actor in another process: the messages that reach it, and how it answers them."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from batchjobs.forks import ChildEndsHere
from batchjobs.jobs import context
from batchjobs.jobs.result import BatchResult
from batchjobs.model.failure import Failure
from batchjobs.model.records import RunRecord
from batchjobs.settings.masking import Secrets


class Invitation(NamedTuple):
    """All that an actor needs to begin."""

    job: Any
    record: RunRecord
    data: dict[str, Any]


class Request(NamedTuple):
    hook: str
    args: tuple[Any, ...]
    attempt: int
    batch_id: str
    settings: Any
    """None while they are unchanged."""
    secrets: tuple[str, ...] = ()
    """The secrets in what the guest is sent anyway. The node's other secrets stay with it."""


class Reply(NamedTuple):
    outcome: Any
    """None, a BatchResult, a Failure, or the name of the type of anything else."""
    counts: dict[str, float]
    saw_stop: bool


class RemoteError(Exception):
    """Stands for what a hook raised in another process. The original stays there."""


class Surroundings(Protocol):
    """What an executor gives its guests."""

    def bindings(self) -> Any: ...

    def dumps(self, value: Any, /) -> bytes: ...

    def run_coroutine(self, awaitable: Awaitable[Any]) -> Any: ...

    def wait_for_stop(self, seconds: float) -> bool:
        """Whether the current call has been asked to stop, waiting at most so long for that."""


@dataclass(eq=False)
class Guest:
    """The first request is for on_start. Every one must come on the same thread."""

    invitation: Invitation
    surroundings: Surroundings
    attempt: int = 1
    batch_id: str = ""
    _actor: Any = None
    _error: BaseException | None = None
    _saw_stop: bool = False
    _counts: dict[str, float] = field(default_factory=dict)
    _context: contextvars.Context = field(default_factory=contextvars.Context)
    _secrets: Secrets = field(default_factory=Secrets)

    def __post_init__(self) -> None:
        self._secrets.find(self.invitation.data)

    def answer(self, request: Request) -> Reply:
        self.attempt, self.batch_id = request.attempt, request.batch_id
        self._saw_stop, self._counts = False, {}
        try:
            outcome = self._sendable(self._context.run(self._call, request))
        except BaseException as error:
            self._error, failure = error, Failure.of(request.hook, error, self.redact)
            outcome = Failure(
                request.hook, RemoteError(failure.summary), failure.summary, failure.traceback
            )
        return Reply(outcome, self._counts, self._saw_stop)

    def _call(self, request: Request) -> Any:
        self._secrets.find(request.settings)
        self._secrets.find(request.secrets, is_secret=True)
        if self._actor is None:
            self._actor = self._create()
        if request.settings is not None:
            self._actor.settings = request.settings
        error, self._error = self._error, None
        args = (error or arg if isinstance(arg, RemoteError) else arg for arg in request.args)
        return self._resolve(getattr(self._actor, request.hook), *args)

    def _create(self) -> Any:
        job, bindings = self.invitation.job, self.surroundings.bindings()
        view = context.RunContext(self)
        context.current.set(view)
        actor = self._resolve(job.create, bindings)
        actor.bindings, actor.run = bindings, view
        return actor

    def _resolve(self, function: Callable[..., Any], *args: Any) -> Any:
        with ChildEndsHere():
            outcome = function(*args)
        return self.surroundings.run_coroutine(outcome) if inspect.isawaitable(outcome) else outcome

    def _sendable(self, outcome: Any) -> Any:
        if isinstance(outcome, BatchResult):
            self.surroundings.dumps(outcome)  # a part that cannot be sent back fails the attempt
            return outcome
        return None if outcome is None else type(outcome).__name__

    # What `self.run` reads

    @property
    def record(self) -> RunRecord:
        return self.invitation.record

    @property
    def data(self) -> Mapping[str, Any]:
        return MappingProxyType(self.invitation.data)

    def notice_stop(self) -> bool:
        self.sleep(timedelta(0))
        return self._saw_stop

    def count(self, name: str, n: float) -> None:
        self._counts[name] = self._counts.get(name, 0) + n

    def redact(self, text: str) -> str:
        return self._secrets.redact(text)

    def sleep(self, delay: timedelta) -> None:
        self._saw_stop = self._saw_stop or self.surroundings.wait_for_stop(delay.total_seconds())


def refusal(error: BaseException | None) -> Reply:
    """The answer to a message that could not be unpickled."""
    summary = (
        f"the worker process cannot load what it was sent ({error}). Define the job and its "
        "types at the top level of a module that it can import."
    )
    return Reply(Failure("on_start", RemoteError(summary), summary, None), {}, False)
