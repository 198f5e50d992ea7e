"""What machines ask for without the token."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import REGISTRY, generate_latest

from batchjobs.web import session
from batchjobs.web.api.answers import json_answer
from batchjobs.web.site import site_of

router = APIRouter(tags=["Probes"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses={503: {"description": "There is a problem."}})
async def healthz(request: Request) -> Response:
    """200 or 503, with `ok`. With the token it also has `problems`."""
    # Async, as every worker thread may be waiting for a store that hangs.
    health = site_of(request).scheduler.health()
    told = health if session.may_look(request) else {"ok": health.ok}
    return json_answer(told, 200 if health.ok else 503)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """The whole Prometheus registry that the scheduler reports to."""
    registry = site_of(request).node.registry
    text = generate_latest(REGISTRY if registry is None else registry)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
