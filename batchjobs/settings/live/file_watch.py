"""Noticing that settings files have changed, and deciding when a change is whole."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from batchjobs.clock import Uptime
from batchjobs.settings.layers import Fault, File, Layer, Report
from batchjobs.settings.live.open_files import OpenFiles
from batchjobs.settings.sources.files import read_file
from batchjobs.settings.sources.local import Sources

SETTLE = timedelta(milliseconds=200)
"""How long a file must lie unchanged before it is read."""
GRACE = timedelta(seconds=5)
"""The same for one that looks like a write in progress: missing, empty, or cut short."""

_Stamp = tuple[int, int, int, int]


@dataclass
class _Watched:
    file: File
    layer: Layer | None
    stamp: _Stamp | None = None
    real_path: Path | None = None
    inode: int | None = None
    """As last read. A file that is renamed into place has another, and arrives whole."""
    changed_at: Uptime | None = None
    """None once the change has been dealt with."""


class FileWatch:
    """Compares `stat`s, which follow links and work on any file system."""

    def __init__(self, sources: Sources, layers: Iterable[Layer], now: Uptime) -> None:
        self._sources, self._open_files = sources, OpenFiles()
        self._files = {layer.file: _Watched(layer.file, layer) for layer in layers if layer.file}
        self.layers: list[Layer] | None = None
        """All the local layers, once any has changed."""
        self._notice(now - SETTLE)  # they may have changed since `layers` was read

    def poll(self, now: Uptime) -> None:
        before = self._layers()
        notes = self._notice(now)
        for each in list(self._files.values()):
            if each.changed_at is not None and now - each.changed_at >= SETTLE:
                self._take(each, is_overdue=now - each.changed_at >= GRACE)
        if (layers := self._layers()) != before:
            self.layers = self._sources.around(layers, Report(notes=notes))

    def next_look(self, now: Uptime) -> Uptime | None:
        changes = [each.changed_at for each in self._files.values() if each.changed_at is not None]
        looks = (at + delay for at in changes for delay in (SETTLE, GRACE))
        return min((look for look in looks if look > now), default=None)

    def close(self) -> None:
        self._open_files.close()

    def _layers(self) -> list[Layer]:
        return [each.layer for each in self._files.values() if each.layer]

    def _notice(self, now: Uptime) -> list[Fault]:
        """Returns the notes on files that are passed over."""
        for file in self._sources.files(listing := Report()):
            self._files.setdefault(file, _Watched(file, None))
        touched = self._open_files.touched()
        for each in self._files.values():
            stamp = _stamp(each.file.path)
            if stamp != each.stamp or each.real_path is None or each.real_path in touched:
                each.stamp, each.changed_at = stamp, now
                each.inode = each.inode or (stamp[0] if stamp else None)
                each.real_path = Path(os.path.realpath(each.file.path))
                self._open_files.follow(each.real_path.parent)
        return listing.notes

    def _take(self, each: _Watched, *, is_overdue: bool) -> None:
        file, old = each.file, each.layer
        if each.real_path in self._open_files.paths:
            if is_overdue:
                self._keep(each, "is still open for writing, so it is not read")
            return
        if each.stamp is None:
            if not is_overdue:
                return
            if file.is_optional and file.path.parent.is_dir():
                del self._files[file]
            else:
                self._keep(each, "is missing")
        else:
            new = read_file(file, unless_same_as=old)
            if _stamp(file.path) != each.stamp:
                return  # it changed under the read
            is_emptied = old and old.document and _is_blank(new.raw)
            is_cut = old and each.stamp[0] == each.inode and _is_cut_short(new.raw, old.raw)
            if (is_emptied or is_cut) and not is_overdue:
                return
            if is_emptied:
                self._keep(each, "is empty; to clear its settings, delete it or leave a comment")
            else:
                each.layer, each.inode = new.or_else(old), each.stamp[0]
        each.changed_at = None

    def _keep(self, each: _Watched, problem: str) -> None:
        """The file's last good settings stay in force."""
        report = Report([Fault(each.file.name, "", problem)])
        if each.layer and each.layer.report != report:
            each.layer = dataclasses.replace(each.layer, report=report)


def _stamp(path: Path) -> _Stamp | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _is_blank(raw: bytes | None) -> bool:
    return raw is not None and not raw.decode("utf-8-sig", "ignore").strip()


def _is_cut_short(new: bytes | None, old: bytes | None) -> bool:
    """Whether it is the beginning of the old text, less at least one line."""
    if new is None or old is None or not old.startswith(new):
        return False
    return old.strip().count(b"\n") > new.strip().count(b"\n")
