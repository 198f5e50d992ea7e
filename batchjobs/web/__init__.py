"""The HTTP API and the dashboard. Nothing imports this package until it is used."""

from importlib.util import find_spec

from batchjobs.errors import SettingsError, missing_extra

if not all(map(find_spec, ("fastapi", "jinja2", "uvicorn"))):
    raise SettingsError(missing_extra("Serving HTTP", "web"))

from batchjobs.web.app import create_app

__all__ = ["create_app"]
