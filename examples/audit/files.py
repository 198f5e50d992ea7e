"""Finds regular files, and hashes them."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch

_STORE_MARK = b"-nodes"
"""A scheduler's SQLite store has a folder beside it whose name ends so."""
_DATABASE_PARTS = (b"", b"-journal", b"-wal", b"-shm", _STORE_MARK)


def walk(
    root: bytes, exclude: Sequence[str], database: bytes, on_error: Callable[[bytes, OSError], None]
) -> Iterator[bytes]:
    """Yield the regular files under `root`, but for `database` and any scheduler's store.

    Those two must not even be opened: closing a file drops this process's SQLite locks on it.
    """
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            regular, subfolders = _list(folder)
        except OSError as error:
            if folder == root:
                raise
            on_error(folder, error)
            continue
        stores = [p.removesuffix(_STORE_MARK) for p in subfolders if p.endswith(_STORE_MARK)]
        databases = [database, *(path for path in stores if path + b"-shm" in regular)]
        live = {path + part for path in databases for part in _DATABASE_PARTS}
        folders += _without(subfolders - live, exclude)
        yield from _without(regular - live, exclude)


def sha256(path: bytes) -> str:
    # Since the walk it may have become a link, or a FIFO that would block for ever.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("No longer a regular file")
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
