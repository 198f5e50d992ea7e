import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def python(*arguments, cwd=None):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_starts_nothing_and_needs_nothing_that_only_unix_has(tmp_path):
    assert "batchjobs.settings.live.open_files" in python(HERE / "import_everything.py").split()
    assert not list(tmp_path.iterdir())


@pytest.mark.timeout(600)  # with no cache, mypy reads every dependency
def test_a_users_job_type_checks_and_its_mistakes_do_not():
    python("-m", "mypy", "--strict", "--follow-imports=silent", HERE / "typed_job.py", cwd=ROOT)
