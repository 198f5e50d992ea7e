"""The job: walk a folder, hash its files in batches, and compare them with the last audit."""

import sysconfig
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from pydantic import DirectoryPath, PositiveInt

from batchjobs import BatchProcessActor, BatchResult, BatchSettings, RunInfo, RunState
from examples.audit import files
from examples.audit.digests import Digests
from examples.audit.report import Report

Paths = list[bytes]
"""Bytes, because a name that is not UTF-8 would not survive the plan's JSON as text."""

Publish = Callable[[Report], None]
"""The bindings: where a report goes. After a crash it may get the same report twice."""


class AuditSettings(BatchSettings):
    folder: DirectoryPath = Path(sysconfig.get_path("stdlib"))
    exclude: tuple[str, ...] = ()
    """Patterns such as "*.log", for the names of files and folders to leave out."""
    files_per_batch: PositiveInt = 100
    database: Path = Path(".file-audit/digests.db")


class UnreadableFilesError(Exception):
    def __init__(self, errors: dict[bytes, OSError]) -> None:
        super().__init__(f"{len(errors)} could not be read, such as {next(iter(errors.values()))}")
        self.errors = errors


class FileAudit(BatchProcessActor[Paths, AuditSettings, Publish]):
    def on_start(self) -> None:
        # Here and not in fetch, which a resumed run does not call.
        self.digests = Digests(self.settings.database)

    def on_stop(self) -> None:
        self.digests.close()

    def fetch_all_batches(self) -> Iterator[Paths]:
        folder = bytes(self.settings.folder.resolve())
        self.digests.begin(self.run.id, folder)
        paths = files.walk(folder, self.settings.exclude, self.digests.file, self._note_unreadable)
        while batch := list(islice(paths, self.settings.files_per_batch)):
            yield batch

    def process_batch(self, batch: Paths) -> None:
        hashed, errors = {}, {}
        for path in batch:
            try:
                hashed[path] = files.sha256(path)
            except OSError as error:
                errors[path] = error
        self.digests.add(self.run.id, hashed)
        self.run.count("files", len(hashed))
        if errors:
            raise UnreadableFilesError(errors)

    def batch_recover(self, batch: Paths, error: BaseException) -> BatchResult:
        if not isinstance(error, UnreadableFilesError):
            return BatchResult.retry()
        if self.run.attempt <= self.settings.retries:
            return BatchResult.retry(list(error.errors))  # they may be in the midst of an update
        for path, cause in error.errors.items():
            self._note_unreadable(path, cause)
        return BatchResult.success()  # a finding of the audit, not a failure of it

    def on_run_end(self, info: RunInfo) -> None:
        # An incomplete run would report every file that it never reached as removed.
        if info.state is not RunState.SUCCEEDED:
            self.digests.discard(self.run.id)
        elif report := self.digests.conclude(self.run.id):
            self.bindings(report)

    def _note_unreadable(self, path: bytes, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # what has vanished is simply removed
            self.digests.add_unreadable(self.run.id, path, error.strerror or str(error))
