"""Stands before a real agent, and adds what newer and Enterprise Consuls do."""

import json
import re
import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

KEY_IN_1_21_5 = re.compile(r"[a-zA-Z0-9,_./\-?&=]+")


class Front(ThreadingHTTPServer):
    """It refuses the keys that Consul 1.21.5 does, and notes the scope of each request."""

    def __init__(self, agent):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.agent, self.address = agent, f"127.0.0.1:{self.server_port}"
        self.scopes = set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        api, query = url.path.split("/")[2], dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        scopes = [(query.pop("ns", None), query.pop("partition", None))]
        if api == "txn":
            operations = json.loads(body)
            scopes = [
                (each["KV"].pop("Namespace", None), each["KV"].pop("Partition", None))
                for each in operations
            ]
            body = json.dumps(operations)
        self.server.scopes.update((api, *scope) for scope in scopes)
        if api == "kv" and not KEY_IN_1_21_5.fullmatch(unquote(url.path)):
            return self.send_error(500, "invalid key name")
        agent = HTTPConnection(self.server.agent.address)
        with suppress(OSError):  # the test has ended under a blocking query
            agent.request(self.command, f"{url.path}?{urlencode(query)}", body)
            answer = agent.getresponse()
            self.send_response(answer.status)
            self.send_header("X-Consul-Index", answer.getheader("X-Consul-Index", "1"))
            self.end_headers()
            self.wfile.write(answer.read())
        return agent.close()

    do_PUT = do_GET

    def log_message(self, *_):
        pass
