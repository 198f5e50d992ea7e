"""The audit job, one run at a time."""

import errno
import os
from pathlib import Path

import pytest

from batchjobs import BatchResult, RunState, ScheduledJobsStarter
from batchjobs.testing import run_job
from examples.audit.files import Reading
from examples.audit.job import FileAudit


@pytest.fixture
def audit(folder, tmp_path):
    """Runs the job, and returns the reports that it published."""

    def audit(job=FileAudit, state=RunState.SUCCEEDED, **settings):
        reports = []
        defaults = {"folder": folder, "database": tmp_path / "digests.db", "files_per_batch": 2}
        run = run_job(job, reports.append, settings=defaults | settings)
        assert run.state is state, run.reason
        if state is RunState.SUCCEEDED:
            assert (run.resumable, run.reason) == (True, None)
        return reports

    return audit


@pytest.fixture
def denied(monkeypatch):
    """Paths that cannot be opened or listed. A chmod would not stop root."""
    paths = set()

    def guard(function):
        def guarded(path, *arguments, **keywords):
            if isinstance(path, bytes | str) and Path(os.fsdecode(path)) in paths:
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return function(path, *arguments, **keywords)

        return guarded

    monkeypatch.setattr(os, "open", guard(os.open))
    monkeypatch.setattr(os, "scandir", guard(os.scandir))
    return paths


def findings(reports):
    (report,) = reports
    kinds = report.model_dump(include={"added", "changed", "removed", "unreadable"})
    return {kind: names for kind, names in kinds.items() if names}


def after_fetch(action):
    class Meddled(FileAudit):
        def fetch_all_batches(self):
            yield from super().fetch_all_batches()
            action()

    return Meddled


def test_it_reports_what_is_new_since_the_last_run(audit, folder):
    (first,) = audit()
    assert (first.is_first, first.hashed, findings([first])) == (True, 4, {})

    (folder / "a").write_text("edited")
    (folder / "b").unlink()
    (folder / "sub/d").touch()
    assert findings(audit()) == {"added": ["sub/d"], "changed": ["a"], "removed": ["b"]}
    assert findings(audit()) == {}


def test_each_folder_has_its_own_baseline(audit, folder):
    audit()
    assert audit(folder=folder / "sub")[0].is_first
    (folder / "a").unlink()
    assert findings(audit()) == {"removed": ["a"]}


def test_odd_names_are_resumable_and_reported_on_one_line_each(audit, folder):
    audit()
    for name in b"with space", b"two\nlines", b"not-utf8-\xff", "é".encode():
        (folder / os.fsdecode(name)).touch()

    (report,) = audit()
    assert report.added == [r"'not-utf8-\udcff'", r"'two\nlines'", "with space", "é"]
    assert len(str(report).encode().splitlines()) == 2 + 4


def test_only_regular_files_that_are_not_excluded_are_hashed(audit, folder):
    audit()
    (folder / "link").symlink_to("a")
    (folder / "loop").symlink_to(".")
    (folder / "broken").symlink_to("nowhere")
    os.mkfifo(folder / "fifo")
    (folder / "sub/app.log").touch()
    (folder / "cache").mkdir()
    (folder / "cache/e").touch()

    assert findings(audit(exclude=["*.log", "cache"])) == {}


def test_neither_its_own_data_nor_the_store_is_hashed(folder):
    settings = {
        "settings": {"store": f"sqlite:///{folder}/jobs.sqlite"},
        "file-audit": {"folder": folder, "database": folder / "digests.db"},
    }
    reports = []
    with ScheduledJobsStarter.init("test", [FileAudit], reports.append, settings=settings) as jobs:
        jobs.run_now(FileAudit).wait("30s")

    assert [report.hashed for report in reports] == [4]


@pytest.mark.parametrize(("name", "file"), [("a", "a"), ("sub", "sub/c")], ids=["file", "folder"])
def test_what_is_unreadable_is_not_removed_and_keeps_its_digest(audit, folder, denied, name, file):
    audit()
    denied.add(folder / name)
    (folder / "sub.txt").unlink()  # named like the folder, but not under it
    unreadable = {"unreadable": {name: "Permission denied"}}
    assert findings(audit()) == unreadable | {"removed": ["sub.txt"]}
    assert findings(audit()) == unreadable

    denied.clear()
    (folder / file).write_text("edited meanwhile")
    assert findings(audit()) == {"changed": [file]}


def test_a_batch_may_have_more_unreadable_files_than_attempts(audit, folder, denied):
    denied.update([folder / "a", folder / "b", folder / "sub/c"])
    (report,) = audit(files_per_batch=4, retries=1)
    assert (report.hashed, list(report.unreadable)) == (1, ["a", "b", "sub/c"])


def test_a_file_that_is_unreadable_for_a_moment_is_hashed_and_counted_once(folder, denied):
    class Healing(FileAudit):
        def process_batch(self, batch) -> BatchResult[list[Reading]]:
            try:
                return super().process_batch(batch)
            finally:
                denied.clear()

    denied.add(folder / "b")
    reports = []
    run = run_job(Healing, reports.append, settings={"folder": folder})
    assert (run.retried, run.counts) == (1, {"files": 4})
    assert (reports[0].hashed, findings(reports)) == (4, {})


def test_a_file_that_vanishes_after_the_fetch_is_removed(audit, folder):
    audit()
    assert findings(audit(after_fetch((folder / "a").unlink))) == {"removed": ["a"]}


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("b")], ids=["fifo", "link"]
)
def test_a_file_that_is_swapped_after_the_fetch_is_not_read(audit, folder, make):
    def swap():
        (folder / "a").unlink()
        make(folder / "a")

    (report,) = audit(after_fetch(swap))
    assert (report.hashed, list(report.unreadable)) == (3, ["a"])


def test_repeated_hooks_change_nothing(audit, folder):
    class Stuttering(FileAudit):
        def process_batch(self, batch) -> BatchResult[list[Reading]]:
            super().process_batch(batch)
            return super().process_batch(batch)

        def finish_run(self):
            super().finish_run()
            super().finish_run()

    audit()
    (folder / "a").write_text("edited")
    report, again = audit(Stuttering)
    assert report == again
    assert (report.hashed, findings([report])) == (4, {"changed": ["a"]})
    assert findings(audit()) == {}


class BrokenAtC(FileAudit):
    key = FileAudit.key
    broken = True

    def process_batch(self, batch) -> BatchResult[list[Reading]]:
        if self.broken and batch[-1].endswith("/c"):
            raise RuntimeError("a bug")
        return super().process_batch(batch)


def test_an_incomplete_run_leaves_the_baseline(audit, folder, denied):
    audit()
    (folder / "a").write_text("edited")
    assert audit(BrokenAtC, RunState.FAILED) == []
    denied.add(folder)
    assert audit(state=RunState.FAILED) == []

    denied.clear()
    assert findings(audit()) == {"changed": ["a"]}


@pytest.fixture
def serve(folder, tmp_path):
    def serve(job, publish):
        own = {"folder": folder, "database": tmp_path / "digests.db", "files-per-batch": 2}
        settings = {"settings": {"store": "memory"}, "file-audit": own | {"retries": 0}}
        return ScheduledJobsStarter.init("test", [job], publish, settings=settings)

    return serve


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_retry_completes_the_audit_unless_a_later_one_has(
    audit, serve, folder, monkeypatch, is_overtaken
):
    audit()
    (folder / "a").write_text("edited")
    reports = []
    with serve(BrokenAtC, reports.append) as jobs:
        failed = jobs.run_now(BrokenAtC).wait("30s")
        if is_overtaken:
            (folder / "b").write_text("edited later")
            reports += audit()
        monkeypatch.setattr(BrokenAtC, "broken", False)
        assert jobs.retry(failed.id).wait("30s").state is RunState.SUCCEEDED

    assert findings(reports) == {"changed": ["a", "b"] if is_overtaken else ["a"]}
    assert findings(audit()) == {}


def test_a_report_that_could_not_be_sent_is_sent_by_a_retry(audit, serve, folder):
    def publish(report):
        tried.append(report)
        if len(tried) == 1:
            raise ConnectionError("the mail server is down")

    audit()
    (folder / "a").write_text("edited")
    tried = []
    with serve(FileAudit, publish) as jobs:
        failed = jobs.run_now(FileAudit).wait("30s")
        assert jobs.retry(failed.id).wait("30s").state is RunState.SUCCEEDED

    assert findings(tried[1:]) == {"changed": ["a"]}
