"""How long a command takes, from a new interpreter to its exit, on a store of 1,000,000 runs."""

import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from functools import partial

from batchjobs import Cron, ScheduledJobsStarter, job
from benchmarks.harness import check, describe_machine, measure, report

JOBS, RUNS_EACH = 10_000, 100


def seed() -> None:
    """One real run, copied for every job."""
    jobs = [job(dict, f"job-{number}", Cron("0 0 1 1 *")) for number in range(JOBS)]
    with ScheduledJobsStarter.init("bench", jobs) as scheduler:
        scheduler.run_now(jobs[0]).wait()
    with closing(sqlite3.connect(".batchjobs/store.db")) as db, db:
        names = [row[1] for row in db.execute("PRAGMA table_info(batchjobs_runs)")]
        new = {"seq": "NULL", "id": "printf('%012x%012x', ?, j.rowid)", "job": "j.job"}
        values = ", ".join((new | {"key": "j.job"}).get(name, f'r."{name}"') for name in names)
        db.execute("CREATE TEMP TABLE j AS SELECT job FROM batchjobs_jobs")
        db.execute("CREATE TEMP TABLE r AS SELECT * FROM batchjobs_runs")
        db.execute("DELETE FROM batchjobs_runs")
        copy = f"INSERT INTO batchjobs_runs SELECT {values} FROM j, r"
        db.executemany(copy, ([round_] for round_ in range(RUNS_EACH)))
        (count,) = db.execute("SELECT count(*) FROM batchjobs_runs").fetchone()
        check("the number of runs", count, JOBS * RUNS_EACH)


def cpu_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def command(folder: str, line: str, successes: int = 0, clock=time.perf_counter) -> float:
    # An installed package has its bytecode, so allow it to be kept.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    arguments = [sys.executable, "-m", "batchjobs", *line.split()]
    began = clock()
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    took = clock() - began
    check("its errors", done.stderr, "")
    check("the successes listed", done.stdout.count("succeeded"), successes)
    return took * 1000


if __name__ == "__main__":
    describe_machine("typer")
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            seed()
        command(folder, "init bench")  # a settings file, as most users have
        command(folder, "status", JOBS)
        lines = {"--help": 0, "status": JOBS, "status --json": JOBS, "runs": 20}
        for title, clock in (("Elapsed", time.perf_counter), ("CPU time", cpu_time)):
            trials = {line: partial(command, folder, line, n, clock) for line, n in lines.items()}
            report(f"{title}, ms", measure(trials))
