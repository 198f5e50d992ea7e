"""The service. Its lifespan owns the HTTP client and the scheduler."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from batchjobs import ScheduledJobsStarter
from examples.fastapi_sync.job import Services, SyncCustomers


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    # The hooks run on this loop, so they can share the client. The scheduler closes first.
    async with httpx.AsyncClient(base_url=os.environ["CRM_URL"], timeout=30) as crm:
        services = Services(crm)
        async with ScheduledJobsStarter.init("shop", [SyncCustomers], services) as scheduler:
            yield {"services": services, "scheduler": scheduler}


app = FastAPI(lifespan=lifespan)


@app.get("/customers")
async def customers(request: Request) -> list[Any]:
    return list(request.state.services.customers.values())


@app.post("/sync")
async def sync_now(request: Request) -> dict[str, Any]:
    # run_now writes to the store, which is no work for the loop's thread.
    handle = await asyncio.to_thread(request.state.scheduler.run_now, SyncCustomers)
    run = await handle
    return {"state": run.state, "retried": run.retried, **run.counts}


@app.get("/health")
async def health(request: Request) -> JSONResponse:
    report = request.state.scheduler.health()
    return JSONResponse(report.problems, status_code=200 if report.ok else 503)
