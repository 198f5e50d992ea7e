from pathlib import Path
from textwrap import dedent

import pytest

from batchjobs.errors import SettingsError
from batchjobs.settings import BatchSettings, Declared, load_settings


@pytest.fixture
def write():
    def write(name, text):
        path = Path("settings", name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return path

    return write


@pytest.fixture
def load():
    """Load the settings of one job, "my-job"."""

    def load(sources=None, model=BatchSettings, ambient=True, **declared):
        jobs = [Declared("my-job", model, **declared)]
        return load_settings("app", jobs, sources, ambient=ambient)

    return load


@pytest.fixture
def faults(load):
    def faults(*args, **kwargs):
        with pytest.raises(SettingsError) as caught:
            load(*args, **kwargs)
        assert caught.value.__context__ is None
        return [line.strip() for line in str(caught.value).splitlines()[1:]]

    return faults
