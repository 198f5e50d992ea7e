"""`run`."""

import contextlib
import logging
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from batchjobs.cli import following, output
from batchjobs.cli.exits import UsageError
from batchjobs.cli.options import App, Data, Json, Module, Settings, Store, read_data, sources

if TYPE_CHECKING:
    from batchjobs.scheduler.visitors import SingleRun


def run(
    module: Module,
    once: Annotated[
        str | None, Option(metavar="KEY", help="Run only this job, here and now, and exit.")
    ] = None,
    data: Data = None,
    as_json: Json = False,
    app: App = None,
    store: Store = None,
    settings: Settings = None,
) -> None:
    """Run a module's jobs on their schedules, until SIGTERM or Ctrl-C."""
    from batchjobs import starter
    from batchjobs.cli import program

    if once is None and (data or as_json):
        raise UsageError("--data and --json go with --once.")
    given = sources(app, store, settings)
    with following.keeping_stdout_clear(as_json):
        name, jobs, bindings = program.load(module).with_bindings_made()
        with _logging():
            if once is None:
                with starter.ScheduledJobsStarter.init(
                    name,
                    jobs,
                    bindings.value,
                    make_bindings=bindings.make,
                    settings=given,
                    start=False,
                ) as scheduler:
                    scheduler.wait(start=True)
                return
            with starter.for_single_run(name, jobs, once, bindings, given) as single:
                run_id = _see_through(single, once, data)
    following.conclude(single.run(run_id), as_json)


def _see_through(scheduler: "SingleRun", key: str, data: str | None) -> str:
    from batchjobs.scheduler.life_cycle import catching

    with catching(signal.SIGTERM, signal.SIGINT) as caught:
        handle = scheduler.run_here(key, read_data(data))
        if not following.follow(scheduler, handle, until=lambda: bool(caught)).state.finished:
            # Left interrupted, it would wait for a node and keep later runs out meanwhile.
            output.warn("Cancelling the run. Send the signal again to stop now.")
            handle.cancel()
            following.follow(scheduler, handle)
    return handle.id


class _Handler(logging.Handler):
    """Writes to whatever stderr is at the time, which a progress bar stands in for."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            output.warn(self.format(record), None)
        except Exception:
            self.handleError(record)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = vars(record)
        # Our own lines name their run already.
        is_in_job = fields["run"] != "-" and not record.name.startswith("batchjobs.")
        where = "{job} [{run}] attempt {attempt}: ".format_map(fields) if is_in_job else ""
        return f"{self.formatTime(record)} {record.levelname} {where}{record.message}"


@contextlib.contextmanager
def _logging() -> Iterator[None]:
    """Unless the module has set logging up by itself."""
    from batchjobs import LogContext

    handler = _Handler()
    handler.addFilter(LogContext())
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
