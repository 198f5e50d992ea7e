"""The manual says that mypy checks a job's results."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("typed_results.py")


@pytest.mark.timeout(600)  # with no cache, mypy reads every dependency
def test_mypy_reports_each_wrong_result_and_nothing_else():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", PROGRAM]
    checked = subprocess.run(command, cwd=PROGRAM.parents[2], capture_output=True, text=True)
    reported = re.findall(r":(\d+): error: .*\[([\w-]+)\]$", checked.stdout, re.MULTILINE)
    marked = [
        (str(number), line.partition("# wrong: ")[2])
        for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)
        if "# wrong: " in line
    ]
    assert len(marked) == 4
    assert reported == marked, checked.stdout + checked.stderr
