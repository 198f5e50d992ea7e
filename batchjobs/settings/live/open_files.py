"""Which files are still being written. Half of a file is often valid, so its text cannot tell."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_MODIFY = 0x2  # IN_MODIFY


class OpenFiles:
    """Asks Linux's inotify. Without it, or with the user's share used up, it knows of none."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        """Written to and not yet closed, as of the last call of `touched`."""
        self._inotify: Any = None
        self._folders: dict[int, Path] = {}

    def follow(self, folder: Path) -> None:
        if sys.platform == "linux":
            from inotify_simple import INotify, flags  # type: ignore[import-untyped]

            ends = flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
            with suppress(OSError):
                self._inotify = self._inotify or INotify()
                self._folders[self._inotify.add_watch(folder, flags.MODIFY | ends)] = folder

    def touched(self) -> set[Path]:
        """The files written to since the last call."""
        touched = set()
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.wd in self._folders:
                touched.add(path := self._folders[event.wd] / event.name)
                (self.paths.add if event.mask == _MODIFY else self.paths.discard)(path)
            else:
                self.paths.clear()  # the queue overflowed, so a close may have been lost
        return touched

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
