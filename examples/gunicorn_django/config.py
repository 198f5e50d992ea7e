"""gunicorn's settings. Every worker runs a scheduler; their store gives each slot to one."""

from typing import Any

from batchjobs import ScheduledJobsStarter

wsgi_app = "examples.gunicorn_django.site:application"
workers = 3
graceful_timeout = 30  # more than our shutdown-timeout, so that batches in flight can finish


def post_worker_init(worker: Any) -> None:
    """After the fork, which no thread survives, and after Django is set up."""
    from examples.gunicorn_django.jobs import PurgeSessions

    worker.scheduler = ScheduledJobsStarter.init("site", [PurgeSessions])


def worker_exit(server: Any, worker: Any) -> None:
    if hasattr(worker, "scheduler"):  # not if it failed to boot
        worker.scheduler.shutdown()
