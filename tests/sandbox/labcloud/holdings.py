"""Lists and deletes everything that a project holds."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from keystoneauth1.exceptions import HttpError

from .direct import Api, as_admin

Census = dict[str, list[dict[str, Any]]]
Request = tuple[Any, ...]

# kind: (service, collection, what to add for a full list)
KINDS = {
    "servers": ("nova", "/servers", "/detail?all_tenants=1&soft_deleted=true&project_id={}"),
    "server_groups": ("nova", "/os-server-groups", ""),
    "keypairs": ("nova", "/os-keypairs", ""),
    "volumes": ("cinder", "/volumes", "/detail"),
    "networks": ("neutron", "/v2.0/networks", "?project_id={}"),
    "subnets": ("neutron", "/v2.0/subnets", "?project_id={}"),
    "routers": ("neutron", "/v2.0/routers", "?project_id={}"),
    "ports": ("neutron", "/v2.0/ports", "?project_id={}"),
    "trunks": ("neutron", "/v2.0/trunks", "?project_id={}"),
    "floatingips": ("neutron", "/v2.0/floatingips", "?project_id={}"),
    "security_groups": ("neutron", "/v2.0/security-groups", "?project_id={}"),
    "loadbalancers": ("octavia", "/v2/lbaas/loadbalancers", "?project_id={}"),
}
# Each stage must be gone before the next can go. Subnets go with their networks.
STAGES = (
    ("loadbalancers", "servers", "floatingips"),
    ("trunks",),
    ("ports", "volumes", "server_groups", "keypairs"),
    ("routers", "networks", "security_groups"),
    ("subnets",),
)


def census(member: Api, project_id: str, kinds: tuple[str, ...] = tuple(KINDS)) -> Census:
    def fetch(kind: str) -> list[dict[str, Any]]:
        service, collection, query = KINDS[kind]
        path = collection + query.format(project_id)
        if kind == "server_groups":  # paged by offset, with no links
            found = []
            while page := member.list(service, f"{path}?offset={len(found)}", kind):
                found += page
        else:
            # Only an admin's list shows SOFT_DELETED servers.
            found = (as_admin() if kind == "servers" else member).list(service, path, kind)
        if kind == "keypairs":
            found = [item["keypair"] for item in found]
        if kind == "security_groups":
            found = [item for item in found if item["name"] != "default"]
            for group in found:  # Neutron gives them in no fixed order
                group["security_group_rules"].sort(key=lambda rule: rule["id"])
        return sorted(found, key=lambda item: (item.get("name") or "", item.get("id", "")))

    with ThreadPoolExecutor(6) as pool:
        return {kind: found for kind, found in zip(kinds, pool.map(fetch, kinds), strict=True) if found}


def removal(kind: str, item: dict[str, Any]) -> Iterator[Request]:
    service, collection, _ = KINDS[kind]
    path = f"{collection}/{item['name' if kind == 'keypairs' else 'id']}"
    if kind == "servers":
        if item.get("locked"):
            yield service, "POST", f"{path}/action", {"unlock": None}
        if item.get("OS-EXT-STS:task_state") != "deleting":
            yield service, "POST", f"{path}/action", {"forceDelete": None}
    elif kind == "ports" and item["device_owner"].startswith("network:router_interface"):
        router = f"/v2.0/routers/{item['device_id']}"
        yield service, "PUT", router, {"router": {"routes": []}}
        yield service, "PUT", f"{router}/remove_router_interface", {"port_id": item["id"]}
    elif kind in ("loadbalancers", "volumes"):
        yield service, "DELETE", f"{path}?cascade=true"
    else:
        yield service, "DELETE", path


def purge(member: Api, project_id: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    refusals = {}

    def remove(kind: str, item: dict[str, Any]) -> None:
        try:
            for request in removal(kind, item):
                (member if kind == "keypairs" else as_admin())(*request)
        except HttpError as error:  # busy, or gone already: the next round tells which
            refusals[kind] = str(error)

    def removable(found: Census, kinds: tuple[str, ...]) -> list[tuple[str, dict[str, Any]]]:
        items = [(kind, item) for kind in kinds for item in found.get(kind, ())]
        return [(kind, item) for kind, item in items if item.get("device_owner") != "network:router_gateway"]

    held = census(member, project_id)
    with ThreadPoolExecutor(4) as pool:
        for stage in STAGES:
            left = removable(held, stage)
            while left:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"cannot delete {sorted({kind for kind, _ in left})}: {refusals}")
                list(pool.map(lambda job: remove(*job), left))
                if left := removable(census(member, project_id, tuple({kind for kind, _ in left})), stage):
                    time.sleep(0.3)
