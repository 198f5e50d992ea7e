import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("kind", "executor"), [("django", "thread"), ("sqlalchemy", "process")])
def test_a_kill_after_a_commit_charges_nobody_twice(bank, kind, executor):
    url = bank.url.render_as_string(hide_password=False)
    env = os.environ | {"BANK": url, "KIND": kind, "EXECUTOR": executor, "PYTHONPATH": str(ROOT)}

    def bill(life):
        command = [sys.executable, str(ROOT / "tests/receipts/billing.py"), life]
        return subprocess.run(command, env=env, text=True, stdout=subprocess.PIPE, timeout=90)

    assert bill("first").returncode == -signal.SIGKILL
    assert bank.charges()[:11] == list(range(11))
    assert bill("second").stdout.split() == ["succeeded", "190", "20"]
    assert bank.charges() == list(range(20))
