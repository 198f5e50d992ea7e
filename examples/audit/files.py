"""Finds regular files, and hashes them."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

_STORE_MARK = b"-nodes"
"""A scheduler's SQLite store has a folder beside it whose name ends so."""
_DATABASE_PARTS = (b"", b"-journal", b"-wal", b"-shm", _STORE_MARK)


@dataclass
class Reading:
    """A file's digest, or why it has none."""

    path: str
    digest: str | None = None
    error: str | None = None


def walk(root: bytes, exclude: Sequence[str], database: bytes) -> Iterator[bytes]:
    """Yield the regular files under `root`, but for `database` and any scheduler's store.

    Those two must not even be opened: closing a file drops this process's SQLite locks on it.
    A folder that cannot be listed is yielded too, so that reading it reports it as unreadable.
    """
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            regular, subfolders = _list(folder)
        except OSError:
            if folder == root:
                raise
            yield folder
            continue
        stores = [p.removesuffix(_STORE_MARK) for p in subfolders if p.endswith(_STORE_MARK)]
        databases = [database, *(path for path in stores if path + b"-shm" in regular)]
        live = {path + part for path in databases for part in _DATABASE_PARTS}
        folders += _without(subfolders - live, exclude)
        yield from _without(regular - live, exclude)


def read(path: str) -> Reading | None:
    """None if the file has vanished."""
    try:
        return Reading(path, digest=_sha256(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        return Reading(path, error=error.strerror or str(error))


def _sha256(path: str) -> str:
    # Since the walk it may have become a link, or a FIFO that would block for ever.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("Not a regular file, nor a folder that could be listed")
        with open(descriptor, "rb", closefd=False) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    finally:
        os.close(descriptor)


def _list(folder: bytes) -> tuple[set[bytes], set[bytes]]:
    """The paths of its regular files, and of its folders. A link is neither."""
    entries = list(os.scandir(folder))
    return (
        {entry.path for entry in entries if entry.is_file(follow_symlinks=False)},
        {entry.path for entry in entries if entry.is_dir(follow_symlinks=False)},
    )


def _without(paths: set[bytes], patterns: Sequence[str]) -> Iterator[bytes]:
    for path in sorted(paths):
        name = os.fsdecode(path.rpartition(b"/")[2])
        if not any(fnmatch(name, pattern) for pattern in patterns):
            yield path
