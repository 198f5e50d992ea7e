"""What each page is drawn from."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from batchjobs.errors import NotFoundError
from batchjobs.model import RunState
from batchjobs.settings import normal_key
from batchjobs.status.overview import job_summaries
from batchjobs.status.verdicts import Status
from batchjobs.web.dashboard import reference
from batchjobs.web.dashboard.rendering import render
from batchjobs.web.listing import FILTERS, ORDERS, JobQuery
from batchjobs.web.site import TheScheduler, site_of

_CHARTED_RUNS = 300
_LISTED_RUNS = 50
_LIVE_RUNS = 6
_DROPPED_BATCHES = 50

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(
    request: Request, scheduler: TheScheduler, query: Annotated[JobQuery, Query()]
) -> Response:
    node = site_of(request).node
    status = Status(node.store, node.clock.now(), is_follower=node.is_leader is False)
    page = query.page(matches := query.matching(status.jobs))
    elsewhere = (text for each in status.troubled if each.id != node.id for text in each.problems)
    return render(
        request,
        "overview.html",
        found=status,
        reported=list(dict.fromkeys([*scheduler.health().problems, *elsewhere])),
        all_paused=scheduler.all_paused(),
        failing=sorted(status.failing, key=ORDERS["last-run"]),
        counts={name: sum(map(test, status.jobs)) for name, test in FILTERS.items()},
        running=scheduler.runs(limit=_LIVE_RUNS, state=RunState.RUNNING),
        recent=scheduler.runs(limit=_CHARTED_RUNS),
        query=query,
        matches=len(matches),
        jobs=scheduler.jobs([job.key for job in page]),
        summaries=page,
    )


@router.get("/job")  # the key is not in the path, where a browser would tidy away its dots
def job(request: Request, scheduler: TheScheduler, key: str) -> Response:
    info, settings = scheduler.job(key), None
    with contextlib.suppress(NotFoundError):  # this node lacks its code
        settings = scheduler.settings(info.key)
    return render(
        request,
        "job.html",
        job=info,
        summaries=job_summaries(site_of(request).node.store, normal_key(info.key)),
        all_paused=scheduler.all_paused(),
        running=scheduler.runs(key, _LIVE_RUNS, state=RunState.RUNNING),
        recent=scheduler.runs(key, _CHARTED_RUNS // 3),
        settings=settings,
    )


@router.get("/runs")
def runs(
    request: Request,
    scheduler: TheScheduler,
    key: str | None = None,
    state: RunState | None = None,
    before: str | None = None,
) -> Response:
    found = scheduler.runs(key, _LISTED_RUNS + 1, state=state, before=before)
    return render(
        request,
        "runs.html",
        runs=found[:_LISTED_RUNS],
        more=len(found) > _LISTED_RUNS,
        states=RunState,
        key=key,
        state=state,
        before=before,
    )


@router.get("/runs/{id}")
def run(request: Request, scheduler: TheScheduler, id: str) -> Response:
    info, actors = scheduler.run(id), []
    if info.state is RunState.RUNNING:
        actors = [a for job in scheduler.jobs([info.key]) for a in job.actors if a.run_id == id]
    dropped = scheduler._for_display(id, scheduler.dropped(id, _DROPPED_BATCHES))
    return render(request, "run.html", run=info, actors=actors, dropped=dropped)


@router.get("/nodes")
def nodes(request: Request, scheduler: TheScheduler) -> Response:
    return render(request, "nodes.html", nodes=scheduler.nodes(), here=site_of(request).node.id)


@router.get("/settings")
def settings(request: Request, scheduler: TheScheduler, key: str = "") -> Response:
    sections = {name: scheduler.settings(name) for name in (key, "settings", "calendars") if name}
    return render(request, "settings.html", sections=sections, key=key)


@router.get("/docs")
def docs(request: Request) -> Response:
    spec = request.app.openapi()
    return render(request, "docs.html", spec=spec, operations=list(reference.operations(spec)))
