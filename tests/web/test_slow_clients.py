import contextlib
import logging
import socket

import psutil
import pytest

from batchjobs.status import overview
from batchjobs.web import clients
from tests.support import eventually
from tests.web.support import TOKEN, Client

SIGNED = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\n"
HALF_A_BODY = "Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{"
STALLS = {
    "silent": "",
    "half a head": "GET /healthz HTTP/1.1\r\n",
    "half a second head": "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\nGET /",
    "half a body": f"POST /api/jobs HTTP/1.1\r\n{SIGNED}{HALF_A_BODY}",
    "half a refused body": f"POST /api/jobs HTTP/1.1\r\nHost: x\r\n{HALF_A_BODY}",
    "nonsense": "nonsense\r\n\r\n",
    "reads nothing": f"GET /api/openapi.json HTTP/1.1\r\n{SIGNED}\r\n" * 300,
}


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connect(api, text):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(30)
            client.connect(("127.0.0.1", port(api)))
            client.sendall(text.encode())
            return client

        yield connect


def port(api):
    return int(api.base.rpartition(":")[2])


def held(api):
    ours = psutil.Process().net_connections("tcp")
    return sum(bool(each.raddr) and each.laddr.port == port(api) for each in ours)


@pytest.mark.parametrize("stall", STALLS)
def test_a_stalled_client_is_dropped_in_silence(serve, connect, monkeypatch, caplog, stall):
    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 0.3)
    _, api = serve()
    connect(api, STALLS[stall])
    assert connect(api, "GET /healthz HTTP/1.0\r\n\r\n").recv(12) == b"HTTP/1.1 200"  # accepted
    eventually(lambda: not held(api))
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_crowd_displaces_neither_a_probe_nor_a_slow_answer(serve, connect, monkeypatch, hang):
    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(overview, "nodes", lambda *_: hang() or [])
    _, api = serve()
    patient = connect(api, f"GET /api/nodes HTTP/1.1\r\n{SIGNED}\r\n")
    hang.reached()
    for _ in range(3 * clients.most_clients()):
        connect(api, STALLS["half a head"])
    assert Client(api.base).get("/healthz").status_code == 200
    assert held(api) <= clients.most_clients()
    hang.release.set()
    assert patient.recv(12) == b"HTTP/1.1 200"


def test_the_time_that_we_take_is_not_held_against_a_client(serve, connect, monkeypatch, hang):
    monkeypatch.setattr(clients, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(overview, "nodes", lambda *_: hang() or [])
    _, api = serve()
    patient = connect(api, f"GET /api/nodes HTTP/1.1\r\n{SIGNED}\r\n")
    hang.reached()
    assert connect(api, "").recv(1) == b""  # a later one has timed out
    hang.release.set()
    assert patient.recv(12) == b"HTTP/1.1 200"
