"""A loopback proxy that a test can cut, as a network split does: silently."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, address):
        self._port = int(address.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = [self._listener]
        self._is_open = threading.Event()
        self._is_open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_open.clear()

    def heal(self):
        """What was sent meanwhile arrives now, late."""
        self._is_open.set()

    def drop_connections(self):
        for each in self._sockets[1:]:
            _shut(each)

    def close(self):
        for each in self._sockets:
            _shut(each)
            each.close()
        self.heal()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += near, far
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self._is_open.wait()
                sink.sendall(data)
        self._is_open.wait()
        _shut(sink)


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
