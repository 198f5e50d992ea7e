import logging
from pathlib import Path

import pytest

from tests.support import batch_job, eventually


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def said(caplog):
    """The log's lines that hold some text."""
    caplog.set_level(logging.INFO)
    return lambda text="": [line for line in caplog.messages if text in line]


@pytest.fixture
def done():
    return []


@pytest.fixture
def work(done):
    return batch_job(range(5), lambda self, batch: done.append(batch))


@pytest.fixture
def save(clock):
    """Write a settings file, and let it settle."""

    def save(text, name="settings.toml"):
        path = Path("settings", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        clock.advance("0.2s")
        return path

    return save


@pytest.fixture
def on_files(start, store_url):
    def on_files(*jobs, **options):
        Path("settings").mkdir(exist_ok=True)
        settings = [{"settings": {"store": store_url}}, "settings"]
        return start(*jobs, init={"settings": settings, **options})

    return on_files


@pytest.fixture
def on_consul(start):
    def on_consul(agent, *jobs, paths=("app",), **options):
        framework = {
            "consul-enabled": True,
            "consul-address": agent.address,
            "consul-watched-paths": list(paths),
        }
        return start(*jobs, framework=framework, **options)

    return on_consul


@pytest.fixture
def until(clock):
    """Wait for news from Consul, which the clock knows nothing of, and for all that follows."""

    def until(condition):
        eventually(condition)
        clock.advance()

    return until
