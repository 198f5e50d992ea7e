"""Carries messages by their kind, so that no actor needs to know another."""

import contextlib
import threading
from collections.abc import Iterable
from typing import Any, TypeVar

import pykka

T = TypeVar("T")


class Post:
    def __init__(self, *standing: object) -> None:
        """Messages of the kinds in `standing` are kept, each until the next."""
        self._latest: dict[type, Any] = {type(message): message for message in standing}
        self._routes: dict[type, tuple[pykka.ActorRef[Any], ...]] = {}
        self._lock = threading.Lock()

    def subscribe(self, actor: pykka.ActorRef[Any], kinds: Iterable[type]) -> None:
        with self._lock:
            for kind in kinds:
                others = (each for each in self._routes.get(kind, ()) if each.is_alive())
                self._routes[kind] = (*others, actor)

    def send(self, message: object) -> None:
        """A dead actor misses it: its successor looks at everything."""
        kind = type(message)
        if kind in self._latest:
            self._latest[kind] = message
        for actor in self._routes.get(kind, ()):
            with contextlib.suppress(pykka.ActorDeadError):
                actor.tell(message)

    def is_heard(self, kind: type) -> bool:
        return kind in self._routes

    def latest(self, kind: type[T]) -> T:
        return self._latest[kind]  # type: ignore[no-any-return]
