"""Imports every module of the package as if this were not Unix, and starts nothing meanwhile."""

import _thread
import importlib
import os
import pkgutil
import select
import signal
import socket
import sys
import threading
import time

import batchjobs

# These choose their own code by `sys.platform`, so they have to load before the pretence.
for name in ("asyncio", "subprocess", "multiprocessing.connection", "uvicorn", "distributed"):
    importlib.import_module(name)

for name in ("fcntl", "grp", "inotify_simple", "posix", "pty", "pwd", "resource", "termios", "tty"):
    sys.modules[name] = None
for module, names in {
    os: "fork register_at_fork getuid geteuid setsid setpgid killpg getpgid mkfifo O_NONBLOCK",
    select: "poll epoll",
    signal: "SIGKILL SIGHUP SIGALRM SIGCHLD SIGUSR1 SIGPIPE SIGQUIT alarm pthread_sigmask",
    socket: "AF_UNIX",
    time: "tzset clock_gettime CLOCK_BOOTTIME",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

threading.Thread.start = _thread.start_new_thread = lambda *_: sys.exit("It started a thread.")

for module in pkgutil.walk_packages(batchjobs.__path__, "batchjobs."):
    if module.name != "batchjobs.__main__":
        importlib.import_module(module.name)
        print(module.name)
