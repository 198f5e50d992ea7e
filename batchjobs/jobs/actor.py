"""The base of every job."""

import re
import threading
from collections.abc import Awaitable, Sequence
from typing import Any, ClassVar, Generic, Self, cast

import pykka
from typing_extensions import TypeVar

from batchjobs.jobs.context import RunContext
from batchjobs.jobs.inbox import Inbox
from batchjobs.model.info import RunInfo
from batchjobs.model.records import new_id
from batchjobs.settings import JobSettings
from batchjobs.triggers import Trigger

SettingsT = TypeVar("SettingsT", bound=JobSettings, default=JobSettings)
BindingsT = TypeVar("BindingsT", default=Any)


class _KeyFromName:
    def __get__(self, instance: object, owner: type) -> str:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", owner.__name__)
        return words.replace("_", "-").strip("-").lower()


class ScheduledJobActor(pykka.ThreadingActor, Generic[SettingsT, BindingsT]):
    """A job that does all its work in `execute`. Each run gets a fresh actor."""

    key: ClassVar[str] = cast(str, _KeyFromName())
    schedule: ClassVar[Trigger | Sequence[Trigger] | None] = None

    bindings: BindingsT
    settings: SettingsT
    run: RunContext

    use_daemon_thread = True
    actor_inbox: Inbox
    actor_ref: pykka.ActorRef[Self] = cast(Any, None)

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self:
        """What pykka needs is made here, as a dataclass or an __init__ may not call ours."""
        self = super().__new__(cls)
        self.actor_urn = f"urn:batchjobs:{new_id()}"
        self.actor_inbox, self.actor_stopped = cls._create_actor_inbox(), threading.Event()
        self.actor_ref = pykka.ActorRef(self)
        return self

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        """Not pykka's, whose uuid4 lets go of the GIL: beside a busy thread, for 5 ms a run."""

    @classmethod
    def create(cls, bindings: BindingsT) -> Self | Awaitable[Self]:
        """Make the actor for one run. Override it if `__init__` takes arguments."""
        return cls()

    def execute(self) -> Any:
        """Do the job's work. If it raises, it is called again, up to `retries` times."""
        raise NotImplementedError

    def on_start(self) -> Any:
        """Open this actor's resources."""

    def on_stop(self) -> Any:
        """Close this actor's resources."""

    def on_run_end(self, info: RunInfo) -> Any:
        """Hear how the run ended. Not called for a run that was only interrupted."""

    # The runtime that pykka lets us add

    @staticmethod
    def _create_actor_inbox() -> Inbox:
        return Inbox()

    def _start_actor_loop(self) -> None:
        """In a run, answer the messages that wait, on this thread."""
        if self.actor_inbox.reader is None:
            super()._start_actor_loop()
        else:
            self._actor_loop()
