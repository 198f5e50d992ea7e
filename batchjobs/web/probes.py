"""What machines ask for without the token."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.registry import Collector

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
    """The scheduler's metrics. With the token, the whole registry that it reports to."""
    node = site_of(request).node
    whole = REGISTRY if node.registry is None else node.registry
    text = generate_latest(whole if session.may_look(request) else _Ours(whole))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass
class _Ours(Collector):
    """The host's own metrics may say things that it serves only behind its own door."""

    registry: Collector

    def collect(self) -> Iterator[Metric]:
        return (each for each in self.registry.collect() if each.name.startswith("batchjobs_"))
