"""Which of a store's applications the command line means."""

from collections.abc import Iterable
from contextlib import closing, suppress

from batchjobs.errors import NotFoundError, SettingsError, StoreError
from batchjobs.jobs.definition import Job
from batchjobs.settings import SettingsSource, Snapshot, load_settings
from batchjobs.settings.snapshot import DEFAULT
from batchjobs.store import Store, catalog


def named_or_only(snapshot: Snapshot) -> str:
    wanted, (location, found) = _named(snapshot), _in_store(snapshot)
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or found[0]
    problem = f"no application {wanted!r}" if wanted else f"{len(found)} applications"
    raise NotFoundError(
        f"The store {location} has {problem}. Choose one with --app: {', '.join(found)}."
    )


def of_script(name: str, jobs: Iterable[Job], settings: SettingsSource) -> str | None:
    """The one that ran these jobs from `__main__`, if `name` is new and only a default."""
    as_script = {f"__main__.{getattr(job, '__name__', '')}" for job in jobs}
    with suppress(SettingsError, StoreError):  # starting will say so; or there is no store yet
        snapshot = load_settings(name, [], settings, has_code=False)
        found = [] if _named(snapshot) else _in_store(snapshot)[1]
        for other in () if name in found else found:
            with _opened(snapshot, other) as store, store.read() as tx:
                if not as_script.isdisjoint(catalog.code_paths(tx).values()):
                    return other
    return None


def _named(snapshot: Snapshot) -> str | None:
    is_named = snapshot.source("settings.application-name") != DEFAULT
    return snapshot.framework.application_name if is_named else None


def _in_store(snapshot: Snapshot) -> tuple[str, list[str]]:
    """The store's location, and its applications."""
    with _opened(snapshot, "") as store, store.read() as tx:
        return store.backend.location, catalog.applications(tx)


def _opened(snapshot: Snapshot, app: str) -> closing[Store]:
    return closing(Store(snapshot.framework.store_url, app, create=False))
