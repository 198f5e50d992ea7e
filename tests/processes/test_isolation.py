"""What one job does cannot reach another, nor can a scheduler reach beyond its process."""

from batchjobs import RunState
from tests.support import eventually


def state(observer, key):
    return observer().runs(key)[0].state


def test_system_exit_harms_no_other_job(serve, observer):
    process = serve(count={"pause-at": 4}, leave={"retries": 0})
    process.expect("paused")
    eventually(lambda: state(observer, "leave") is RunState.FAILED)
    process.release()

    assert process.finish() == 0
    assert "SystemExit" in observer().runs("leave")[0].reason
    assert state(observer, "count") is RunState.SUCCEEDED


def test_a_job_that_hangs_harms_no_other(serve, observer):
    process = serve(count={"batch-interval": "10ms"}, hang={})
    process.expect("hanging")
    eventually(lambda: state(observer, "count") is RunState.SUCCEEDED)

    assert observer().run_now("count").wait("30s").state is RunState.SUCCEEDED
    assert state(observer, "hang") is RunState.RUNNING


def test_a_forked_child_is_refused_and_told_the_fix(python):
    script = python("-m", "tests.processes.programs.forking")

    assert script.finish() == 0
    (refusal,) = script.said("refused")
    assert "ScheduledJobsStarter.init after the fork" in refusal
    assert script.said("child") == ["0"]
    assert script.said("parent") == ["succeeded"]
    assert len(script.said("hello")) == 1


def test_importing_a_program_starts_nothing(python, tmp_path):
    program = "tests.processes.programs.guarded"
    importer = python("-c", f"import threading, {program}; print(threading.active_count())")

    assert importer.finish() == 0
    assert importer.lines == ["1"]
    assert not list(tmp_path.iterdir())
    python("-m", program).expect("hello world")
