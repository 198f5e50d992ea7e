"""Errors as answers: JSON with a `detail`, or a page where a browser asked for one."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from batchjobs import errors
from batchjobs.web.api.answers import json_answer
from batchjobs.web.dashboard.rendering import render
from batchjobs.web.site import path_of

_STATUSES = {
    errors.NotFoundError: 404,
    errors.OperationError: 409,
    errors.SettingsError: 422,
    errors.JobError: 422,
    errors.StoreError: 503,
    errors.ConsulError: 503,
}
_MOST_FAULTS = 20


def answer(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    wants_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if not wants_page or path_of(request).startswith("/api/"):
        response = json_answer({"detail": detail}, status)
    elif status == 401:
        response = render(request, "sign-in.html", status)
    else:
        title = HTTPStatus(status).phrase
        response = render(request, "error.html", status, title=title, detail=detail)
    response.headers.update(headers or {})
    return response


async def _ours(request: Request, error: errors.BatchJobsError) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return answer(request, status, str(error))


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    return answer(request, 422, "; ".join(map(_fault, error.errors()[:_MOST_FAULTS])))


async def _http(request: Request, error: HTTPException) -> Response:
    return answer(request, error.status_code, error.detail, error.headers)


def _fault(fault: Mapping[str, Any]) -> str:
    """It names the field and never quotes the value, which may be secret or huge."""
    if fault["type"] == "json_invalid":
        return f"body: is not JSON ({fault['ctx']['error']}, at character {fault['loc'][-1]})"
    if isinstance(fault.get("input"), bytes):
        return "body: needs the header `Content-Type: application/json`"
    field = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
    return f"{field}: {fault['msg'].removeprefix('Value error, ').removeprefix('Input ')}"


HANDLERS: dict[Any, Any] = {
    **dict.fromkeys(_STATUSES, _ours),
    RequestValidationError: _invalid,
    HTTPException: _http,
}
