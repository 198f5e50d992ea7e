"""The scheduler as a whole."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from batchjobs.model import NodeInfo
from batchjobs.settings import Setting
from batchjobs.web.api.answers import described, json_answer
from batchjobs.web.api.bodies import Table
from batchjobs.web.site import TheScheduler

router = APIRouter(tags=["Scheduler"])

_DOCUMENT = {
    "jobs": [{"name": "acme", "group": "sync", "jobClass": "sync"}],
    "cronTriggers": [{"name": "nightly", "cronExpression": "0 0 3 * * ?"}],
}


@router.get("/nodes", response_model=described(list[NodeInfo]))
def list_nodes(scheduler: TheScheduler) -> Response:
    """The schedulers on the store."""
    return json_answer(scheduler.nodes())


@router.get("/settings", response_model=described(dict[str, Setting]))
def get_settings(scheduler: TheScheduler, key: str = "settings") -> Response:
    """The values in force on this node, with sources: of a job, `settings` or `calendars`."""
    return json_answer(scheduler.settings(key))


@router.get("/definitions", response_model=dict[str, Any])
def export_definitions(scheduler: TheScheduler) -> Response:
    """All jobs and triggers, as a Quartz-style document."""
    return json_answer(scheduler.export())


@router.post("/definitions")
def load_definitions(
    scheduler: TheScheduler, document: Annotated[Table, Body(examples=[_DOCUMENT])]
) -> list[str]:
    """Load a Quartz-style document, whole or not at all. Returns the jobs' keys."""
    return scheduler.load(document)


@router.post("/scheduler/pause", status_code=204)
def pause_all(scheduler: TheScheduler) -> None:
    """Hold every slot and run, on every node."""
    scheduler.pause_all()


@router.post("/scheduler/resume", status_code=204)
def resume_all(scheduler: TheScheduler) -> None:
    """Undo a pause of everything. What was paused by itself stays paused."""
    scheduler.resume_all()


@router.post("/scheduler/standby", status_code=204)
def standby(scheduler: TheScheduler) -> None:
    """Start nothing more on the node that answers."""
    scheduler.standby()


@router.post("/scheduler/start", status_code=204)
def start(scheduler: TheScheduler) -> None:
    """Let the node that answers run jobs."""
    scheduler.start()


@router.post("/scheduler/clear", status_code=204)
def clear(scheduler: TheScheduler) -> None:
    """Remove every job."""
    scheduler.clear()
