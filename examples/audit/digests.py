"""The audit's own SQLite file. Every write is safe to repeat, as after a crash it may be."""

import os
import sqlite3
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from examples.audit.files import Reading
from examples.audit.report import Report, shown

_SCHEMA = """
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS audits (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL UNIQUE,  -- its slot, which a retry shares
    folder BLOB NOT NULL,
    report TEXT  -- set once it is complete, which makes it the folder's baseline
);
CREATE TABLE IF NOT EXISTS files (
    audit INTEGER REFERENCES audits ON DELETE CASCADE,
    path BLOB,
    digest TEXT,  -- of an unreadable file, the last one known
    error TEXT,
    PRIMARY KEY (audit, path)
) WITHOUT ROWID;
"""
_BEGIN = """
INSERT INTO audits (run, folder) VALUES (?, ?)
ON CONFLICT DO UPDATE SET folder = excluded.folder WHERE report IS NULL
"""
_CARRY_OVER = """
INSERT INTO files (audit, path, digest)
SELECT :new, path, digest FROM files
WHERE audit = :old AND digest NOT NULL AND path >= :first AND path < :end
ON CONFLICT DO UPDATE SET digest = excluded.digest
"""
_ONLY_IN_FIRST = """
SELECT path FROM files WHERE audit = ? AND digest NOT NULL
EXCEPT SELECT path FROM files WHERE audit = ? AND digest NOT NULL
ORDER BY path
"""
_CHANGED = """
SELECT path FROM files AS one JOIN files AS other USING (path)
WHERE one.audit = ? AND other.audit = ? AND one.digest != other.digest
ORDER BY path
"""


class Digests:
    def __init__(self, path: Path) -> None:
        path = path.resolve()
        if not path.parent.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")
        self.file = bytes(path)
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def begin(self, slot: datetime, folder: bytes) -> None:
        with self._db as db:
            db.execute(_BEGIN, (slot.isoformat(), folder))

    def conclude(self, slot: datetime, readings: Iterable[Reading]) -> Report | None:
        """Make the slot's audit the baseline. None if a later audit has overtaken it."""
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            query = "SELECT id, folder, report FROM audits WHERE run = ?"
            if (found := db.execute(query, (slot.isoformat(),)).fetchone()) is None:
                return None
            audit, folder, report = found
            if report is None:
                rows = ((audit, os.fsencode(r.path), r.digest, r.error) for r in readings)
                db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
                report = self._compare(folder, self._baseline(folder), audit).model_dump_json()
                db.execute("UPDATE audits SET report = ? WHERE id = ?", (report, audit))
                db.execute("DELETE FROM audits WHERE folder = ? AND id < ?", (folder, audit))
        return Report.model_validate_json(report)

    def baseline(self, folder: bytes) -> dict[bytes, str]:
        """Each file's digest, as the last complete audit of the folder left it."""
        query = "SELECT path, digest FROM files WHERE audit = ? AND digest NOT NULL"
        return dict(self._db.execute(query, (self._baseline(folder),)))

    def _baseline(self, folder: bytes) -> int | None:
        query = "SELECT max(id) FROM audits WHERE folder = ? AND report NOT NULL"
        audit: int | None = self._db.execute(query, (folder,)).fetchone()[0]
        return audit

    def _compare(self, folder: bytes, old: int | None, new: int) -> Report:
        db = self._db

        def names(query: str, *audits: int | None) -> list[str]:
            return [shown(path, within=folder) for (path,) in db.execute(query, audits)]

        (hashed,) = db.execute("SELECT count(digest) FROM files WHERE audit = ?", (new,)).fetchone()
        query = "SELECT path, error FROM files WHERE audit = ? AND error NOT NULL ORDER BY path"
        unreadable = db.execute(query, (new,)).fetchall()
        for path, _ in unreadable:
            # It keeps its digest, as does all that is under it: "0" is the byte after "/".
            for first, end in (path, path + b"\0"), (path + b"/", path + b"0"):
                db.execute(_CARRY_OVER, {"old": old, "new": new, "first": first, "end": end})
        return Report(
            folder=shown(folder),
            hashed=hashed,
            is_first=old is None,
            added=[] if old is None else names(_ONLY_IN_FIRST, new, old),
            changed=names(_CHANGED, old, new),
            removed=names(_ONLY_IN_FIRST, old, new),
            unreadable={shown(path, within=folder): error for path, error in unreadable},
        )
