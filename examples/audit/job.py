"""The job: walk a folder, hash its files in batches, and compare them with the last audit."""

import os
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from pydantic import DirectoryPath, Field

from batchjobs import BatchProcessActor, BatchResult, BatchSettings
from examples.audit import files
from examples.audit.digests import Digests
from examples.audit.report import Report

Publish = Callable[[Report], None]
"""The bindings: where a report goes. After a crash it may get the same report twice."""


class AuditSettings(BatchSettings):
    folder: DirectoryPath = Path(sysconfig.get_path("stdlib"))
    exclude: tuple[str, ...] = ()
    """Patterns such as "*.log", for the names of files and folders to leave out."""
    files_per_batch: int = Field(100, gt=0, le=1_000)
    """Limited, as a batch's result may take 1 MB."""
    database: Path = Path(".file-audit/digests.db")


class FileAudit(BatchProcessActor[list[str], AuditSettings, Publish]):
    def fetch_all_batches(self) -> Iterator[list[str]]:
        folder = bytes(self.settings.folder.resolve())
        with closing(Digests(self.settings.database)) as digests:
            digests.begin(self.run.scheduled_at, folder)
        paths = map(os.fsdecode, files.walk(folder, self.settings.exclude, digests.file))
        while batch := list(islice(paths, self.settings.files_per_batch)):
            yield batch

    def process_batch(self, batch: list[str]) -> BatchResult[list[files.Reading]]:
        readings = [reading for path in batch if (reading := files.read(path))]
        hashed = sum(reading.error is None for reading in readings)
        if hashed < len(batch) and self.run.attempt <= self.settings.retries:
            return BatchResult.retry()  # a file may be in the midst of an update
        self.run.count("files", hashed)
        return BatchResult.success(readings)  # an unreadable file is a finding, not a failure

    def finish_run(self) -> None:
        # Only a complete run gets here, so no file is taken for removed because it was not reached.
        with closing(Digests(self.settings.database)) as digests:
            readings = chain.from_iterable(self.run.results())
            report = digests.conclude(self.run.scheduled_at, readings)
        if report:
            self.bindings(report)
