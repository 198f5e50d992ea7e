import pytest

from tests.executors.jobs import Diary


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def diary(tmp_path):
    diary = Diary(tmp_path / "diary")
    yield diary
    diary.write(hook="release")


@pytest.fixture(params=["thread", "process"])
def executor(request):
    return request.param


@pytest.fixture
def begin(start, diary, executor):
    """Start a scheduler on the real clock, with the executor under test."""

    def begin(job, init=None, **settings):
        settings = {"bindings": diary, "executor": executor, "retry_delay": "1ms"} | settings
        return start(job, init={"clock": None, **(init or {})}, **settings)

    return begin
