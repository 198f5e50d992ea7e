"""`init`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from batchjobs.cli import output
from batchjobs.cli.exits import UsageError

_JOBS = '''\
"""Run these with `batchjobs run jobs`, or `python jobs.py`."""

import logging
import time

from batchjobs import BatchProcessActor, ScheduledJobsStarter

log = logging.getLogger(__name__)


class SendReminders(BatchProcessActor[list[int]]):
    """Its schedule and its pace are in settings/settings.toml."""

    def fetch_all_batches(self):
        customers = list(range(1, 31))
        for start in range(0, len(customers), 3):
            yield customers[start : start + 3]

    def process_batch(self, batch):
        time.sleep(0.1)  # your work goes here; after a crash, a batch may run twice
        log.info("reminded %s", batch)


jobs = [SendReminders]

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    ScheduledJobsStarter.init({name}, jobs).wait()
'''
_SETTINGS = """\
# `batchjobs settings --module jobs` lists every setting. A running job follows changes here.

[scheduledjobs.settings]
application-name = {name}
# store = "postgresql://user@host/database"  # by default, a SQLite file in .batchjobs/

[scheduledjobs.send-reminders]
batch-interval = "100ms"
retries = 3

[scheduledjobs.send-reminders.schedule]
schedule-interval = "1 minute"  # or: cron = "0 9 * * MON-FRI"
"""
_NEXT_STEPS = """
  batchjobs run jobs --once send-reminders   runs the job now
  batchjobs run jobs                         runs it on its schedule
  batchjobs status                           shows how it is doing"""


def init(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="The application; by default, this folder's name."),
    ] = None,
) -> None:
    """Write a starter job and its settings in this folder."""
    name = (name or Path.cwd().name).strip() or "jobs"
    if not name.isprintable():
        raise UsageError(f"{name!r} cannot be an application's name.")
    files = {Path("jobs.py"): _JOBS, Path("settings", "settings.toml"): _SETTINGS}
    if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise UsageError(f"Nothing was written, as there is already {' and '.join(taken)}.")
    try:
        Path("settings").mkdir(exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text.format(name=json.dumps(name, ensure_ascii=False)))
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
    output.say(f"Wrote {' and '.join(map(str, files))}. Next:\n{_NEXT_STEPS}")
