"""The adapter around python-consul, against a real agent."""

import traceback

import pytest

from batchjobs.consul import Consul
from batchjobs.errors import ConsulDeniedError, ConsulError, SettingsError


@pytest.mark.parametrize(
    ("variables", "address", "url"),
    [
        ({}, None, "http://127.0.0.1:8500"),
        ({"ADDR": "https://agent:8501/"}, None, "https://agent:8501"),
        ({"ADDR": "agent:1"}, "other", "http://other:8500"),
        ({"ADDR": "[::1]:1", "SSL": "1"}, None, "https://[::1]:1"),
    ],
)
def test_the_address(start_consul, monkeypatch, variables, address, url):
    for name, value in variables.items():
        monkeypatch.setenv(f"CONSUL_HTTP_{name}", value)
    assert Consul(address).address == url


@pytest.mark.parametrize("address", ["unix:///run/consul", "agent:port", "http://me:hunter2@agent"])
def test_a_bad_address_is_refused_without_being_shown(address):
    with pytest.raises(SettingsError, match="should be like") as caught:
        Consul(address)
    assert "hunter2" not in str(caught.value)


def test_the_token_goes_with_every_request_and_into_no_error(start_consul, monkeypatch, tmp_path):
    agent = start_consul(acl=True)
    client = Consul(agent.address)
    with pytest.raises(ConsulDeniedError):
        client.session.create()

    token = agent.token('key_prefix "" { policy = "write" } session_prefix "" { policy = "write" }')
    (tmp_path / "token").write_text(f"{token}\n")
    monkeypatch.setenv("CONSUL_HTTP_TOKEN_FILE", "token")
    assert client.kv.put("lock", "né", acquire=client.session.create())
    assert client.tree("lock")["lock"].session
    assert client.kv.get("lock")[1]["Value"].decode() == "né"

    agent.stop()
    with pytest.raises(ConsulError, match="cannot be reached") as caught:
        client.kv.get("lock")
    assert token not in "".join(traceback.format_exception(caught.value))


def test_a_frozen_agent_times_out(consul):
    consul.freeze()
    with pytest.raises(ConsulError, match="does not answer"):
        Consul(consul.address, timeout=0.1).kv.get("key")


def test_tls(start_consul, monkeypatch):
    agent = start_consul(tls=True)

    def get(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"CONSUL_{name}", str(value))
        return Consul(agent.https_address).kv.get("key")[1]

    certificate = {
        "CLIENT_CERT": agent.folder / "dc1-cli-consul-0.pem",
        "CLIENT_KEY": agent.folder / "dc1-cli-consul-0-key.pem",
    }
    with pytest.raises(ConsulError, match="certificate verify failed"):
        get(HTTP_SSL=1, HTTP_SSL_VERIFY=1, **certificate)
    assert get(CACERT=agent.folder / "consul-agent-ca.pem") is None
    assert get(TLS_SERVER_NAME="server.dc1.consul") is None
    with pytest.raises(ConsulError, match="mismatch"):
        get(TLS_SERVER_NAME="another.name")
