"""A Python subprocess that a test follows line by line."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 30.0
"""Seconds. Only a failing test waits so long."""


class Process:
    def __init__(self, folder: Path, *arguments: str, **variables: str) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("BATCHJOBS_")}
        self._child = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env={**inherited, "PYTHONPATH": str(ROOT), **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.pid = self._child.pid
        self.lines: list[str] = []
        """Its output, as far as the test has read."""
        self._unread: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def expect(self, text: str) -> str:
        """Read on to the next line that holds `text`."""
        for line in self._read(until=repr(text)):
            if text in line:
                return line
        pytest.fail(f"It ended before {text!r}:\n{self.output}")

    def finish(self) -> int:
        """Read to the end, and return the exit status."""
        list(self._read(until="its end"))
        return self._child.wait(PATIENCE)

    def release(self) -> None:
        """Send the line that it is waiting for."""
        print(file=self._child.stdin, flush=True)

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        assert self.finish() == -signal.SIGKILL, self.output

    def said(self, word: str) -> list[str]:
        """What follows `word` on each line that starts with it."""
        return [rest for first, _, rest in (s.partition(" ") for s in self.lines) if first == word]

    @property
    def output(self) -> str:
        return "\n".join(self.lines)

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.close()

    def _listen(self) -> None:
        with self._child.stdout as output:
            for line in output:
                self._unread.put(line.rstrip("\n"))
        self._unread.put(None)

    def _read(self, until: str) -> Iterator[str]:
        deadline = time.monotonic() + PATIENCE

        def next_line() -> str | None:
            return self._unread.get(timeout=max(0, deadline - time.monotonic()))

        try:
            for line in iter(next_line, None):
                self.lines.append(line)
                yield line
        except queue.Empty:
            pytest.fail(f"Gave up waiting for {until}:\n{self.output}")
        self._unread.put(None)  # for the next reader
