"""A stand-in for somebody else's API: paged, and quick to say 429."""

import math
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, HTTPException

PAGE_SIZE = 10

app = FastAPI()
changes = [(datetime(2020, 1, 1, tzinfo=UTC), {"id": n, "name": f"No. {n}"}) for n in range(45)]
refused: set[datetime] = set()


@app.get("/customers")
async def changed(page: int, until: datetime, since: datetime | None = None) -> dict[str, Any]:
    if page == 3 and until not in refused:
        refused.add(until)
        raise HTTPException(429, headers={"Retry-After": "1"})
    found = [row for at, row in changes if (since is None or since < at) and at <= until]
    return {
        "pages": math.ceil(len(found) / PAGE_SIZE),
        "customers": found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
    }


@app.put("/customers/{number}")
async def rename(number: int, name: str) -> None:
    changes.append((datetime.now(UTC), {"id": number, "name": name}))
