"""What is done just before a fork, and at once in the child."""

import atexit
import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from batchjobs.forks.green import adopting, freeze


class Restful(Protocol):
    def at_rest(self) -> contextlib.AbstractContextManager[object]: ...


_pid = os.getpid()
_files: WeakKeyDictionary[Any, tuple[int, os.stat_result]] = WeakKeyDictionary()
_preserved: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
_restful: WeakKeyDictionary[Restful, None] = WeakKeyDictionary()
_resting: dict[int, contextlib.ExitStack] = {}
"""By the thread that is forking."""
_handlers: dict[signal.Signals, tuple[object, Any]] = {}
"""Ours, and the one that it replaced."""


def start_thread(name: str, work: Callable[..., object], *args: object) -> threading.Thread:
    """A daemon thread that does not go on in a child, even if it is a green one."""
    thread = threading.Thread(None, work, name, args, daemon=True)
    with adopting():
        thread.start()
    return thread


def withhold(file: Any) -> None:
    """Close a socket or a pipe in each child. A copy would hide our death from the other end."""
    if hasattr(os, "fork"):
        _files[file] = file.fileno(), os.fstat(file.fileno())


def preserve(value: object) -> None:
    """Let no child finalize this or what it refers to, which would close what the parent uses."""
    _preserved[value] = None


def rest_during_forks(value: Restful) -> None:
    _restful[value] = None


def handle_signal(number: signal.Signals, handler: Callable[[int, object], None]) -> Any:
    """`signal.signal`, for this process alone. A pool's `terminate` relies on SIGTERM."""
    earlier = signal.signal(number, handler)
    _handlers[number] = handler, signal.SIG_DFL if earlier is None else earlier
    return _handlers[number][1]


def _alive(registry: WeakKeyDictionary[Any, Any]) -> list[Any]:
    """Iterating over it would fail if another thread added to it."""
    return [value for reference in registry.keyrefs() if (value := reference()) is not None]


def _before() -> None:
    stack = _resting[threading.get_ident()] = contextlib.ExitStack()
    for value in _alive(_restful):
        stack.enter_context(value.at_rest())


def _after() -> None:
    if stack := _resting.pop(threading.get_ident(), None):
        stack.close()


def _in_child() -> None:
    global _pid
    if _pid == os.getpid():
        return
    _pid = os.getpid()
    for value in (*_alive(_preserved), *freeze()):
        # A reference in a module would be dropped as the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    for number, (ours, earlier) in _handlers.items():
        if signal.getsignal(number) is ours:
            signal.signal(number, earlier)
    for file, identity in _files.values():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(file), identity):  # or it was closed, and reused
                # The number stays taken, as the file's owner may yet close it.
                nothing = os.open(os.devnull, os.O_RDONLY)
                os.dup2(nothing, file, inheritable=False)
                os.close(nothing)
    _after()
    for registry in (_files, _preserved, _restful, _resting, _handlers):
        registry.clear()


if hasattr(os, "fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
    atexit.register(_in_child)  # for a fork by C code, which may call no hook
