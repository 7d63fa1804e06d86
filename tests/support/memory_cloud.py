"""A tiny Nova and Neutron in memory, for tests of decisions that must run in milliseconds.

The real engine talks to it. What it shows about OpenStack's own behaviour proves nothing: that is the sandbox's job.
"""

import itertools
import json
import re
import threading
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from ansible_collections.capo.infra.plugins.module_utils._apply import runner
from ansible_collections.capo.infra.plugins.module_utils._cloud import http
from ansible_collections.capo.infra.plugins.module_utils._model.kinds import COMPUTE, IMAGE, KINDS, NETWORK

from support.driver import Operator

PROJECT = "project"
_KIND_AT = {kind.path: name for name, kind in KINDS.items() if kind.service in (COMPUTE, NETWORK, IMAGE)}
_CATALOG = {
    "image": [{"id": name, "name": name, "status": "active"} for name in ("ubuntu-24.04", "ubuntu-26.04")],
    "flavor": [
        {"id": "m1.small", "name": "m1.small", "disk": 10, "ram": 2048, "vcpus": 2},
        {"id": "m1.tiny", "name": "m1.tiny", "disk": 10, "ram": 1024, "vcpus": 1},
        {"id": "m1.large", "name": "m1.large", "disk": 10, "ram": 8192, "vcpus": 4},
    ],
    "extension": [{"alias": "allowed-address-pairs", "id": "allowed-address-pairs"}],
}


class MemoryCloud:
    def __init__(self):
        self.records = {kind: {each["id"]: each for each in _CATALOG.get(kind, ())} for kind in KINDS}
        self.deleted_servers = []
        self.most_servers, self.boots_fail, self.actions, self.writes = -1, False, {}, 0
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def server(self, name):
        (found,) = (each for each in self.records["server"].values() if each["name"] == name)
        return found

    def delete_server(self, server_id):
        del self.records["server"][server_id]
        self.deleted_servers.append(server_id)
        for port in self.records["port"].values():
            if port["device_id"] == server_id:
                port |= {"device_id": "", "device_owner": ""}
        for group in self.records["server_group"].values():
            group["members"] = [each for each in group["members"] if each != server_id]

    def send(self, method, url, body, headers):
        address = urlsplit(url)
        with self._lock:
            self.writes += method != "GET"
            answer = self._answer(method, address.path, dict(parse_qsl(address.query)), body)
            text = json.dumps(answer)
        status = 404 if answer is None else 200
        return SimpleNamespace(status_code=status, headers={}, content=text, text=text, json=lambda: json.loads(text))

    def _answer(self, method, path, filters, body):
        collection, record_id = [*path.removesuffix("/detail").split("/"), ""][1:3]
        if collection == "os-availability-zone":
            return {
                "availabilityZoneInfo": [
                    {"zoneName": each, "zoneState": {"available": True}} for each in ("az1", "az2")
                ]
            }
        if collection in ("limits", "quotas"):
            names = ["Instances", "Cores", "RAMSize", "Keypairs"]
            limits = [
                *(f"maxTotal{name}" for name in names),
                "maxServerGroups",
                "maxServerGroupMembers",
                "maxServerMeta",
            ]
            servers = {"maxTotalInstances": self.most_servers, "totalInstancesUsed": len(self.records["server"])}
            return {"quota": {}, "limits": {"absolute": dict.fromkeys(limits, -1) | servers}}
        if path.endswith("/os-instance-actions"):
            return {"instanceActions": self.actions.get(record_id, [])}
        kind = _KIND_AT[f"/{collection}"]
        api, held = KINDS[kind], self.records[kind]
        if not record_id and method == "GET":
            return {api.many: [each for each in held.values() if _matches(each, filters)]}
        if not record_id:
            if api.many in body:
                return {api.many: [self._create(kind, each, body) for each in body[api.many]]}
            return {api.one: self._create(kind, body[api.one], body)}
        if record_id not in held:
            return None
        if method == "DELETE":
            self.delete_server(record_id) if kind == "server" else held.pop(record_id)
            return {}
        if path.endswith("/metadata"):
            held[record_id]["metadata"] |= body["metadata"]
        elif method == "PUT":
            held[record_id] |= body[api.one]
        return {api.one: held[record_id]} if api.one else held[record_id]

    def _create(self, kind, body, request):
        number = next(self._numbers)
        record = {"id": str(uuid.UUID(int=number << 96)), "project_id": PROJECT, "tags": []}
        record |= {"updated_at": datetime.now(UTC).replace(tzinfo=None).isoformat(), **body}
        if kind == "network":
            record["subnets"] = []
        elif kind == "security_group":
            record["security_group_rules"] = [
                {"direction": "egress", "ethertype": family} | _ANY for family in ("IPv4", "IPv6")
            ]
        elif kind == "security_group_rule":
            self.records["security_group"][body["security_group_id"]]["security_group_rules"].append(_ANY | record)
        elif kind == "server_group":
            record["members"] = []
        elif kind == "port":
            fixed = [each | {"ip_address": f"10.6.{number // 250}.{number % 250 + 2}"} for each in body["fixed_ips"]]
            pairs = [each | {"mac_address": "mac"} for each in body.get("allowed_address_pairs", ())]
            record |= {"device_id": "", "device_owner": "", "mac_address": "mac"}
            record |= {"fixed_ips": fixed, "allowed_address_pairs": pairs}
        elif kind == "server":
            record |= {"status": "ACTIVE", "flavor": {"original_name": body["flavorRef"]}}
            record |= {"image": {"id": body["imageRef"]}, "OS-EXT-AZ:availability_zone": body.get("availability_zone")}
            if self.boots_fail:
                record |= {"status": "ERROR", "fault": {"message": "No valid host was found."}}
            for each in body["networks"]:
                self.records["port"][each["port"]] |= {"device_id": record["id"], "device_owner": "compute:nova"}
            if group := request.get("os:scheduler_hints", {}).get("group"):
                self.records["server_group"][group]["members"].append(record["id"])
        self.records[kind][record["id"]] = record
        return record


_ANY = {"protocol": None, "remote_group_id": None, "remote_ip_prefix": None}


def _matches(record, filters):
    return all(re.match(text, record[key]) for key, text in filters.items() if key in record)


class MemoryOperator(Operator):
    """Calls the modules in-process, as on the sandbox."""

    def __init__(self, monkeypatch):
        self.cloud, self.connection, self.host = MemoryCloud(), {}, {}
        endpoints = dict.fromkeys((COMPUTE, NETWORK, IMAGE), "http://memory")
        login = SimpleNamespace(
            project_id=PROJECT, region=None, is_admin=False, is_restricted=False, endpoints=endpoints, secrets=set()
        )
        login.auth_url, login.for_swift = "http://memory", None
        login.send, login.authenticate, login.close = self.cloud.send, lambda: None, lambda: None
        monkeypatch.setattr(http, "Login", lambda spec, on_response: login)
        monkeypatch.setattr(runner, "_FIRST_POLL", 0)

    def held(self, kind):
        return {each["name"]: each for each in self.cloud.records[kind.removesuffix("s")].values()}

    def delete_by_hand(self, server_id):
        self.cloud.delete_server(server_id)

    def stop_by_hand(self, server_id):
        self.cloud.records["server"][server_id]["status"] = "SHUTOFF"

    def deleted_servers(self):
        deleted, self.cloud.deleted_servers = self.cloud.deleted_servers, []
        return deleted
