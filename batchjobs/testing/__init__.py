"""Test jobs without files or waiting, and schedules on a clock that the test moves."""

from batchjobs.testing.manual_clock import ManualClock
from batchjobs.testing.single_run import run_job, run_job_async

__all__ = ["ManualClock", "run_job", "run_job_async"]
