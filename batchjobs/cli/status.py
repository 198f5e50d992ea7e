"""`status`."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from batchjobs.cli import output
from batchjobs.cli.exits import Code
from batchjobs.cli.options import App, Json, Settings, Store, attached

if TYPE_CHECKING:
    from batchjobs.model.info import JobSummary, NodeInfo

_OVERDUE_AFTER = timedelta(minutes=1)
_ROWS_IN_A_TERMINAL = 40
_MOST_NAMES = 5


def status(
    everything: Annotated[
        bool, typer.Option("--all", help="In a terminal too, list every job.")
    ] = False,
    as_json: Json = False,
    app: App = None,
    store: Store = None,
    settings: Settings = None,
) -> None:
    """Show nodes and jobs, problems first. Exits with 1 if there are any."""
    with attached(app, store, settings) as scheduler:
        nodes, jobs, neglect = scheduler.nodes(), scheduler.overview(), scheduler.neglect()
    late = datetime.now(UTC) - _OVERDUE_AFTER
    jobs.sort(key=lambda job: (not _has_failed(job), not _is_overdue(job, late), not job.running))
    problems = [*neglect, *_problems(nodes, jobs, late)]
    if as_json:
        output.print_json({"ok": not problems, "problems": problems, "nodes": nodes, "jobs": jobs})
    else:
        for problem in problems:
            output.say(f"PROBLEM: {output.plain(problem)}", "red")
        if not problems:
            output.say("No problems.", "green")
        _print_nodes(nodes)
        _print_jobs(
            jobs, late, None if everything or not sys.stdout.isatty() else _ROWS_IN_A_TERMINAL
        )
    if problems:
        raise typer.Exit(Code.UNWELL)


def _has_failed(job: "JobSummary") -> bool:
    return job.last_run_state == "failed" and not job.orphaned


def _is_overdue(job: "JobSummary", late: datetime) -> bool:
    return job.next_run is not None and job.next_run < late


def _state(job: "JobSummary", late: datetime) -> str:
    """Never "completed", which reads as a success."""
    if job.orphaned:
        return "no node"
    if job.switched_off:
        return "off"
    if job.paused or _is_overdue(job, late):
        return "paused" if job.paused else "overdue"
    if job.state == "completed":
        return "failing" if _has_failed(job) else "idle"
    return job.state


def _problems(nodes: "list[NodeInfo]", jobs: "list[JobSummary]", late: datetime) -> Iterator[str]:
    for node in nodes:
        if node.running and not node.alive:
            yield f"The node {node.id} is dead, and holds {output.counted(node.running, 'run')}."
    yield from dict.fromkeys(text for node in nodes if node.alive for text in node.problems)
    failed = [job.key for job in jobs if _has_failed(job)]
    overdue = [job.key for job in jobs if _is_overdue(job, late)]
    for what, keys in (("The last run failed", failed), ("Overdue", overdue)):
        if keys:
            more = f" and {len(keys) - _MOST_NAMES:,} more" if len(keys) > _MOST_NAMES else ""
            yield f"{what}: {', '.join(keys[:_MOST_NAMES])}{more}."


def _print_nodes(nodes: "list[NodeInfo]") -> None:
    if nodes:
        output.say()
        output.table(
            ("NODE", "STATE", "JOBS", "RUNNING"),
            ((n.id, "alive" if n.alive else "dead", n.jobs, n.running) for n in nodes),
        )


def _print_jobs(jobs: "list[JobSummary]", late: datetime, most: int | None) -> None:
    output.say()
    output.table(
        ("JOB", "STATE", "WAITING", "NEXT RUN", "LAST RUN", "AT", "ID", "REASON"),
        (
            (
                job.key,
                _state(job, late),
                job.waiting,
                job.next_run,
                job.last_run_state,
                job.last_run_at,
                job.last_run_id,
                job.last_run_reason or "",
            )
            for job in jobs[:most]
        ),
    )
    if most is not None and len(jobs) > most:
        output.say(f"And {len(jobs) - most:,} more, which --all lists.")
