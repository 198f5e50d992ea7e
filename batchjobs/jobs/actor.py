"""The base of every job."""

import queue
import re
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, Generic, Self, cast

import pykka
from typing_extensions import TypeVar

from batchjobs.jobs.context import RunContext
from batchjobs.jobs.opening import execute_once
from batchjobs.jobs.worker import Worker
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
    _required_hooks: ClassVar[tuple[str, ...]] = ("execute",)
    _fetches: ClassVar[bool] = False
    _worker: Worker | None = None

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        # As pykka's, without its uuid4, which lets go of the GIL and costs more than all the rest.
        self.actor_urn = f"urn:batchjobs:{new_id()}"
        self.actor_inbox = queue.SimpleQueue()
        self.actor_stopped = threading.Event()
        self._actor_ref = pykka.ActorRef(self)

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

    @classmethod
    def _perform(cls, worker: Worker) -> None:
        """Take one worker through a run of this kind of job."""
        execute_once(worker)

    def _serve(self, worker: Worker, work: Callable[[], None]) -> None:
        """Live out this actor's life on the calling thread, which is reused."""
        if "_actor_ref" not in vars(self):  # a dataclass, or an __init__ without super()
            ScheduledJobActor.__init__(self)
        self._worker = worker
        pykka.ActorRegistry.register(self.actor_ref)
        self.actor_ref.tell(_Work(work))
        self._actor_loop()

    # pykka would call hooks bare: it never awaits one, and a SystemExit from one stops every actor
    # in the process. So under a worker, the three steps of its loop that reach user code are ours.

    def _actor_loop_setup(self) -> None:
        if self._worker is None:
            super()._actor_loop_setup()

    def _handle_receive(self, message: Any) -> Any:
        if isinstance(message, _Work):
            try:
                return message.work()
            finally:
                self._stop()
        return super()._handle_receive(message)

    def _stop(self) -> None:
        if self._worker is None:
            return super()._stop()
        pykka.ActorRegistry.unregister(self.actor_ref)
        return self.actor_stopped.set()


class _Work:
    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
