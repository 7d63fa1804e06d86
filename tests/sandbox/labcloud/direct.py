"""Requests on the internal ports, past the gate: never logged, delayed, faulted or switched."""

from functools import cache
from typing import Any

import openstack
import requests
from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from openstack.connection import Connection

from .layout import PASSWORD, REGION, url

MICROVERSIONS = {"nova": "compute 2.79", "cinder": "volume 3.60"}


def credentials(project: str, user: str) -> dict[str, str]:
    return {
        "auth_url": url("keystone"),
        "username": user,
        "password": PASSWORD,
        "project_name": project,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def connect(project: str, user: str) -> Connection:
    connection = openstack.connect(
        load_yaml_config=False,
        load_envvars=False,
        auth=credentials(project, user),
        region_name=REGION,
        interface="internal",
    )
    connection.session.session.trust_env = False  # a test may have set a proxy for the code under test
    return connection


class Api:
    """Plain JSON calls: much cheaper than the SDK's discovery and resource objects."""

    def __init__(self, project: str, user: str) -> None:
        http = requests.Session()
        http.trust_env = False
        self.session = Session(auth=v3.Password(**credentials(project, user)), session=http, timeout=120)

    def __call__(self, service: str, method: str, path: str, body: Any = None) -> Any:
        headers = {"OpenStack-API-Version": MICROVERSIONS[service]} if service in MICROVERSIONS else {}
        address = path if path.startswith("http") else url(service) + path
        response = self.session.request(address, method, json=body, headers=headers, log=False)
        return response.json() if response.content else None

    def list(self, service: str, path: str, key: str) -> list[dict[str, Any]]:
        found = []
        while path:
            page = self(service, "GET", path)
            found += page[key]
            path = next((link["href"] for link in page.get(f"{key}_links", ()) if link["rel"] == "next"), None)
        return found


@cache
def as_admin() -> Api:
    return Api("admin", "admin")


@cache
def role_id(name: str) -> str:
    return as_admin()("keystone", "GET", f"/roles?name={name}")["roles"][0]["id"]
