"""python-consul, made safe. Import this module only when Consul is in use: it loads requests."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partialmethod
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import consul  # type: ignore[import-untyped]
import requests
from requests.adapters import HTTPAdapter

from batchjobs.errors import ConsulDeniedError, ConsulError, SettingsError

try:  # py-consul, a fork that is imported by the same name, has moved these
    from consul.api.kv import KV  # type: ignore
    from consul.api.session import Session  # type: ignore
except ImportError:
    KV, Session = consul.Consul.KV, consul.Consul.Session

_DEFAULT_ADDRESS = "127.0.0.1:8500"
_CONNECT_SECONDS = 3.0
_SCOPES = {"NAMESPACE": "ns", "PARTITION": "partition"}
_FLAGS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


class RolledBackError(ConsulError):
    """A condition of a transaction did not hold."""


class Entry(NamedTuple):
    value: bytes
    """Consul leaves it out of the answer to a write."""
    session: str | None
    modified: int
    """Its ModifyIndex."""


def operation(verb: str, key: str, value: bytes = b"", **fields: object) -> dict[str, object]:
    return {"Verb": verb, "Key": key, "Value": b64encode(value).decode(), **fields}


class Consul:
    """python-consul's `kv` and `session`, and transactions, which all raise only ConsulError.

    `address` beats CONSUL_HTTP_ADDR; the other CONSUL_* variables mean what they do to Consul's
    own program. `timeout` must outlast the `wait` of a blocking query, to which Consul adds up
    to a sixteenth. Nothing is retried. Give each thread a client of its own.
    """

    # This stands in for `consul.Consul`, whose constructor misreads those variables. It has no
    # token, as python-consul would put that in the URL, and so in the text of errors.
    token = dc = None
    consistency = "default"

    def __init__(self, address: str | None = None, *, timeout: float = 5.0) -> None:
        self.http = _Http(address, timeout)
        self.address: str = self.http.base_uri
        self.kv: Any = KV(self)
        self.session: Any = Session(self)

    def transact(self, *operations: dict[str, object]) -> dict[str, Entry]:
        """It takes any key. `kv` puts it in the URL, where `//`, `%` or a space can be refused."""
        # A transaction does not heed the scope in its URL.
        scope = {name.title(): value for name in _SCOPES if (value := _variable(name))}
        body = json.dumps([{"KV": each | scope} for each in operations])
        entries: dict[str, Entry] = self.http.put(_entries, "/v1/txn", [("consistent", "1")], body)
        return entries

    def tree(self, prefix: str) -> dict[str, Entry]:
        """What the token may not read is left out."""
        return self.transact(operation("get-tree", prefix))

    def check_readable(self, key: str) -> None:
        """Raises ConsulDeniedError if the token may not read it, whether or not it exists."""
        with suppress(RolledBackError):
            self.transact(operation("check-index", key))

    def prepare_headers(self, token: None = None) -> None:
        """py-consul asks for these with each request."""

    def close(self) -> None:
        """A request that is under way is not interrupted."""
        self.http.session.close()


class _Http(consul.std.HTTPClient):  # type: ignore[misc]
    def __init__(self, address: str | None, timeout: float) -> None:
        super().__init__()
        self.base_uri = _url(address or _variable("HTTP_ADDR") or _DEFAULT_ADDRESS)
        self._timeout = min(_CONNECT_SECONDS, timeout), timeout
        session = self.session
        session.trust_env = False  # or HTTP_PROXY would be sent the token for a local agent
        authority = _variable("CACERT") or _variable("CAPATH")
        session.verify = _flag("HTTP_SSL_VERIFY", default=True) and (authority or True)
        if certificate := _variable("CLIENT_CERT"):
            session.cert = certificate, _variable("CLIENT_KEY") or None
        if login := _variable("HTTP_AUTH"):
            session.auth = login.partition(":")[::2]
        if name := _variable("TLS_SERVER_NAME"):
            session.mount("https://", adapter := HTTPAdapter())
            adapter.poolmanager.connection_pool_kw["server_hostname"] = name

    def _send(
        self,
        method: str,
        decode: Callable[[Any], Any],
        path: str,
        params: Any = None,
        data: Any = "",
        headers: None = None,
    ) -> Any:
        kind, token = ConsulError, _token()
        scope = [(key, value) for name, key in _SCOPES.items() if (value := _variable(name))]
        try:
            response = self.session.request(
                method,
                self.uri(path, [*(params or ()), *scope]),
                data=data.encode() if isinstance(data, str) else data,
                headers={"X-Consul-Token": token} if token else {},
                timeout=self._timeout,
                allow_redirects=False,
            )
            return decode(self.response(response))
        except (consul.ACLPermissionDenied, consul.ACLDisabled) as error:
            kind, problem = ConsulDeniedError, f"denied the request ({str(error).strip()[:200]})"
        except RolledBackError as error:
            kind, problem = RolledBackError, f"turned a transaction down ({str(error)[:200]})"
        except consul.ConsulException as error:
            problem = f"answered {str(error).strip()[:200]}"
        except requests.Timeout:
            problem = "does not answer"
        except (AttributeError, KeyError, TypeError, ValueError):
            problem = "gave an answer that is not Consul's; check the address"
        except OSError as error:
            problem = f"cannot be reached: {_root_cause(error)}"
        # Raised out here, so that no cause is attached that holds the request.
        problem = problem.replace(token, "***") if token else problem
        raise kind(f"Consul at {self.base_uri} {problem}")

    get = partialmethod(_send, "GET")
    put = partialmethod(_send, "PUT")
    post = partialmethod(_send, "POST")
    delete = partialmethod(_send, "DELETE")


def _entries(response: Any) -> dict[str, Entry]:
    if response.code in (401, 403):
        raise consul.ACLPermissionDenied(response.body)
    if response.code not in (200, 409):
        raise consul.ConsulException(f"{response.code} {response.body}")
    answer = json.loads(response.body)
    if errors := "; ".join(error["What"] for error in answer["Errors"] or ()):
        kind = consul.ACLPermissionDenied if "Permission denied" in errors else RolledBackError
        raise kind(errors)
    return {
        kv["Key"]: Entry(b64decode(kv["Value"] or ""), kv.get("Session"), kv["ModifyIndex"])
        for kv in (result["KV"] for result in answer["Results"] or ())
    }


def _variable(name: str) -> str:
    return os.environ.get(f"CONSUL_{name}", "").strip()


def _flag(name: str, *, default: bool) -> bool:
    text = _variable(name).lower()
    if text and text not in _FLAGS:
        raise SettingsError(f"CONSUL_{name} should be true or false, not {text!r}.")
    return _FLAGS.get(text, default)


def _url(address: str) -> str:
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.username is None:
            scheme = "https" if _flag("HTTP_SSL", default=False) else parts.scheme
            port = ":8500" if parts.port is None and "://" not in address else ""
            return f"{scheme}://{parts.netloc}{port}{parts.path.rstrip('/')}"
    except SettingsError:
        raise
    except ValueError:
        pass
    raise SettingsError(
        "consul-address, or else CONSUL_HTTP_ADDR, should be like 127.0.0.1:8500 or "
        "https://consul.example:8501. A user and password go in CONSUL_HTTP_AUTH."
    )


def _token() -> str:
    """Read for each request, so that a token file can be rotated."""
    token = _variable("HTTP_TOKEN")
    if file := _variable("HTTP_TOKEN_FILE"):
        try:
            token = Path(file).read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise ConsulError(f"CONSUL_HTTP_TOKEN_FILE cannot be read: {error.strerror}") from None
    if not (token.isascii() and token.isprintable()):
        raise ConsulError("Consul's token should be one line of ASCII text")
    return token


def _root_cause(error: BaseException) -> str:
    """The outer errors name objects by address, so one outage would read differently each time."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error)
