"""How a program and its test keep in step."""

import os
import signal
import time


def say(*words):
    """One write, so that threads cannot mix their lines and a kill loses none."""
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def pause():
    """Block until the test calls `release`."""
    say("paused")
    os.read(0, 1)


def await_handlers():
    """Jobs start before `wait()` catches signals, and a test must not send one in between."""
    while signal.getsignal(signal.SIGTERM) is not signal.getsignal(signal.SIGINT):
        time.sleep(0.001)
