"""The ways to reach a cloud, and what must never be shown."""

import json
import os
import sys
from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.module_utils._cloud import login
from labcloud.fronts import http_proxy, tls_front
from support.steps import lone, user_data

USER_DATA = "#cloud-config\ntoken: hush-hush-4711"


@pytest.fixture(autouse=True)
def no_ambient_cloud(monkeypatch, op):
    for name in [name for name in os.environ if name.startswith("OS_") or name.endswith("_CA_BUNDLE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(op.project.clouds_file))
    op.connection = {}


def reaches(op, **connection):
    """The requests that arrived in the project."""
    op.project.requests()
    op.info(cluster="demo", **connection)
    seen = op.project.requests()
    assert {"nova", "neutron"} <= {each["service"] for each in seen}
    return seen


def use_clouds_file(monkeypatch, path, entry):
    path.write_text(json.dumps({"clouds": {"mine": entry}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))


def test_a_named_cloud_with_region_interface_and_user_agent(op, monkeypatch):
    seen = reaches(op, cloud=op.project.cloud)
    assert all(each["user_agent"].startswith("capo.infra/") for each in seen), {each["user_agent"] for each in seen}
    assert {each["interface"] for each in seen} == {"public"}
    assert sum(each["method"] == "POST" for each in seen) == 1, "one login serves all services"
    internal = reaches(op, cloud=op.project.cloud, interface="internalURL")
    assert {each["interface"] for each in internal if each["service"] == "nova"} == {"internal"}
    assert "Mars" in op.fails("info", auth=op.project.auth, region_name="Mars")
    assert "nowhere" in op.fails("info", cloud="nowhere")
    monkeypatch.setenv("OS_CLOUD", op.project.cloud)
    reaches(op)


def test_variables_and_auth(op, monkeypatch):
    reaches(op, auth=op.project.auth)
    message = op.fails("info", auth=op.project.auth | {"password": 12345678})
    assert "401" in message
    assert "12345678" not in message
    op.project.requests()
    op.fails("info", auth={key: value for key, value in op.project.auth.items() if key != "password"})
    assert "nova" not in {each["service"] for each in op.project.requests()}, "clouds.yaml lent its password unasked"
    for name, value in op.project.auth.items():
        monkeypatch.setenv(f"OS_{name.upper()}", value)
    reaches(op)


def test_an_application_credential_whose_secret_is_not_trimmed(op):
    secret = " {with} spaces "
    credential = op.sdk.identity.create_application_credential(op.project.user_id, "ci", secret=secret)
    auth = {"auth_url": op.project.auth["auth_url"], "application_credential_id": credential.id}
    reaches(op, auth=auth | {"application_credential_secret": secret}, auth_type="v3applicationcredential")
    reaches(op, auth=auth | {"application_credential_secret": secret})
    assert "401" in op.fails("info", auth=auth | {"application_credential_secret": secret.strip()})


def test_tls(op, monkeypatch, tmp_path):
    with tls_front(op.project) as front:
        assert "ca_cert" in op.fails("info", auth=front.auth)
        assert front.seen == []
        reaches(op, auth=front.auth, ca_cert=front.ca_cert)
        reaches(op, auth=front.auth, validate_certs="no")
        assert "path of a file" in op.fails("info", auth=front.auth, ca_cert=str(tmp_path / "none"))
        (tmp_path / "junk").write_text("junk")
        assert "ca_cert" in op.fails("info", auth=front.auth, ca_cert=str(tmp_path / "junk"))
        for lax in ({"verify": False}, {"insecure": True}):
            use_clouds_file(monkeypatch, tmp_path / "clouds.yaml", {"auth": front.auth, **lax})
            reaches(op, cloud="mine")
            assert "ca_cert" in op.fails("info", cloud="mine", validate_certs=True)


def test_client_certificates(op, monkeypatch):
    with tls_front(op.project, client_cert=True) as front:
        assert "client_cert" in op.fails("info", auth=front.auth, ca_cert=front.ca_cert)
        assert front.seen == []
        reaches(op, auth=front.auth, ca_cert=front.ca_cert, client_cert=front.client_cert, client_key=front.client_key)
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(front.clouds_file))
        reaches(op, cloud=front.cloud)


def test_proxy_variables(op, monkeypatch):
    with http_proxy() as proxy, monkeypatch.context() as patch:
        for name, value in proxy.env.items():
            patch.setenv(name, value)
        assert len(reaches(op, cloud=op.project.cloud)) == len(proxy.seen)


@pytest.mark.parametrize(("default", "given"), [(4, None), (3600, 4)])
def test_a_request_that_hangs_is_given_up_and_sent_again(op, monkeypatch, default, given):
    monkeypatch.setattr(login, "DEFAULT_HTTP_TIMEOUT", default)
    fault = op.project.fault("nova GET /v2.1/servers/detail", "hang")
    result = op.info(cloud=op.project.cloud, cluster="demo", api_timeout=given)
    assert fault.fired == 1
    assert result["api_requests"]["compute"]["failed"] >= 1
    fault.clear()


@pytest.mark.parametrize("interpreter", ["python", "python3"], ids=["in-process", "as-module"])
def test_secrets_stay_hidden_and_names_stay_whole(op, tmp_path, interpreter):
    op.network()
    auth, log, name = op.project.auth, tmp_path / "requests.log", f"{op.project.name}-worker-0"
    private_key = "-----BEGIN OPENSSH PRIVATE KEY-----\nhush-hush-key\n"
    machine = lone(name, user_data=USER_DATA)
    template = {key: value for key, value in machine.items() if key != "name"}
    pool = {"cluster": "demo", "name": "w", "size": 1, "template": template}
    tasks = [
        {"capo.infra.os_capo_instance": machine | {"auth": auth, "request_log": str(log)}, "register": "made"},
        {"ansible.builtin.debug": {"msg": "<{{ made.machine.name }}>"}},
        {"capo.infra.os_server_group": pool | {"cloud": {"auth": auth}}, "check_mode": True},
        {
            "capo.infra.os_server_group": pool | {"auth": auth, "colour": "red"},
            "ignore_errors": True,
        },
        {
            "capo.infra.os_capo_instance": machine | {"auth": auth, "ssh_public_key": private_key},
            "ignore_errors": True,
        },
    ]
    python = Path(sys.executable).with_name(interpreter)
    output = op.playbook(tasks, {"ansible_python_interpreter": str(python)}, "-vvv", "--diff")
    assert ("AnsiballZ" in output) == (str(python) != sys.executable)
    assert "ignored=2" in output
    assert f"<{name}>" in output
    assert user_data(op.held("servers")[name]) == USER_DATA
    logged = log.read_text()
    assert "POST" in logged
    for secret in (auth["password"], "hush-hush", "gAAAA"):
        assert [line for line in (output + logged).splitlines() if secret in line] == []
