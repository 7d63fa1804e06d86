# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Answers the planner's queries. A failed read raises; it is never taken for "absent"."""

from __future__ import annotations

import re
from functools import partial
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from .._model.kinds import BALANCER, COMPUTE, IMAGE, KINDS, VOLUME
from .._model.snapshot import Query, Record
from .errors import CloudError
from .http import NOVA_FLOOR, Http, root_of
from .quotas import read_quotas

_GROUP_RULES = "2.64"  # the first Nova to show max_server_per_host


def answer(http: Http, query: Query) -> list[Record]:
    if query.kind == "version":
        return [_version(http, str(query.id))]
    if query.kind == "quota":
        return read_quotas(http, str(query.id))
    if query.kind == "outage":
        return _balancer_outage(http)
    if query.kind == "device_tag":
        return _device_tags(http, str(query.id))
    if query.kind == "server_action":
        return http.get(COMPUTE, f"/servers/{query.id}/os-instance-actions")["instanceActions"]
    if query.kind == "image_name":
        return _image_name(http, str(query.id))
    if query.kind == "application_credential":
        return _credentials(http, query)
    if KINDS[query.kind].service == BALANCER:
        return _from_octavia(http, query)
    return _records(http, query)


def _balancer_outage(http: Http) -> list[Record]:
    """Empty if Octavia answers this user."""
    try:
        http.get(BALANCER, f"{KINDS['load_balancer'].path}?limit=1", patience=3)
    except CloudError as error:
        return [{"cause": str(error)}]
    return []


def _credentials(http: Http, query: Query) -> list[Record]:
    """A user who may not list them has made none."""
    try:
        return _records(http, query)
    except CloudError as error:
        if error.status not in (401, 403, 404):
            raise
        return []


def _image_name(http: Http, image_id: str) -> list[Record]:
    """Only for people to read, so no run fails for it."""
    if IMAGE not in http.login.endpoints:
        return []
    try:
        return [{"id": image_id, "name": http.get(IMAGE, f"/images/{quote(image_id, safe='')}", patience=0)["name"]}]
    except CloudError:
        return []


def _device_tags(http: Http, server_id: str) -> list[Record]:
    """Of a server's volumes. An older Nova does not show them."""
    try:
        attached = http.get(COMPUTE, f"/servers/{server_id}/os-volume_attachments", "2.70")["volumeAttachments"]
    except CloudError as error:
        if error.status != 406:
            raise
        return []
    return [{"id": each["volumeId"], "tag": each["tag"]} for each in attached if each["tag"]]


def _from_octavia(http: Http, query: Query) -> list[Record]:
    try:
        return _records(http, query)
    except CloudError as error:
        pool = dict(query.filters).get("pool")
        if pool and error.status == 404 and not get(http, "balancer_pool", pool):
            return []  # deleted since it was listed
        if error.status != 403 and not error.transient:
            raise
        cause = (
            "which is down. Run again later"
            if error.transient
            else "which refuses this user. Ask for the role load-balancer_member"
        )
        way_out = "or give a new cluster api.vip: true in its place"
        raise CloudError(f"api.load_balancer: needs Octavia, {cause}, {way_out}. {error}", error.status) from None


def _records(http: Http, query: Query) -> list[Record]:
    if query.id:
        record = get(http, query.kind, query.id)
        return [record] if record else []
    return list_all(http, query.kind, dict(query.filters))


def get(http: Http, kind: str, resource_id: str) -> Record | None:
    api = KINDS[kind]
    try:
        body = http.get(api.service, f"{api.path}/{quote(resource_id, safe='')}")
    except CloudError as error:
        if error.status == 404:
            return None
        raise
    return normalised(kind, body[api.one] if api.one else body)


def list_all(http: Http, kind: str, filters: dict[str, str], *, whole: bool = True) -> list[Record]:
    api = KINDS[kind]
    path = api.path.format(pool=filters.pop("pool", "")) + (api.detail if whole else "")
    try:
        return _pages(http, kind, path, filters, _GROUP_RULES if kind == "server_group" else None)
    except CloudError as error:
        if error.status != 406 or api.service != COMPUTE:
            raise
        if kind == "server_group":
            return _pages(http, kind, path, filters, None)
        raise CloudError(f"Nova must offer microversion {NOVA_FLOOR} (Pike) or later. {error}", 406) from None


def _pages(http: Http, kind: str, path: str, filters: dict[str, str], microversion: str | None) -> list[Record]:
    api = KINDS[kind]
    found: dict[str, Record] = {}
    place: dict[str, str] = {}
    restarts = http.pauses(20)
    while True:
        query = urlencode(filters | place, quote_via=quote)
        try:
            body = http.get(api.service, f"{path}?{query}" if query else path, microversion)
        except CloudError as error:
            # The last record of the page before was deleted in the meantime.
            if "marker" in place and error.status in (400, 404) and next(restarts, False):
                found, place = {}, {}
                continue
            raise
        page = [normalised(kind, record) for record in body[api.many]]
        known = len(found)
        found |= {record["id"]: record for record in page}
        place = _next_place(kind, body, len(found))
        if not place or len(found) == known:
            return list(found.values())


def _next_place(kind: str, body: Record, seen: int) -> dict[str, str]:
    """Only the marker is taken from the link: behind a proxy, its host is often wrong."""
    if kind == "server_group":  # pages by offset and gives no link; no cloud has pages smaller than this
        return {"offset": str(seen)} if len(body["server_groups"]) >= 50 else {}
    links = [link["href"] for link in body.get(f"{KINDS[kind].many}_links") or () if link.get("rel") == "next"]
    query = parse_qs(urlsplit(links[0] if links else body.get("next") or "").query)
    return {key: query[key][0] for key in ("marker", "limit") if key in query} if "marker" in query else {}


def normalised(kind: str, record: Record) -> Record:
    """Hide the differences between services and microversions."""
    if kind == "keypair":
        record = record.get("keypair", record)
        record["id"] = record["name"]
    elif kind == "server_group":
        record["policy"] = record.get("policy") or next(iter(record.get("policies") or ()), None)
        record.pop("metadata", None)
    elif kind in ("compute_zone", "volume_zone"):
        record["id"] = record["name"] = record["zoneName"]
    elif kind in ("extension", "provider", "balancer_zone"):
        record["id"] = record.get("alias") or record["name"]
    elif kind == "image":
        record["project_id"] = record.get("owner")
    elif kind == "router":
        record["ip"] = _by_family((record.get("external_gateway_info") or {}).get("external_fixed_ips"))
    elif kind == "port":
        record["ip"] = _by_family(record.get("fixed_ips"))
    return record


def _by_family(fixed_ips: list[Record] | None) -> dict[str, str]:
    """The first address of each family, for placeholders to point at."""
    return {"6" if ":" in fixed["ip_address"] else "4": fixed["ip_address"] for fixed in reversed(fixed_ips or [])}


def _version(http: Http, service: str) -> Record:
    body = http.get(service, root_of(http.login.endpoints[service]))
    offered = [version.get("version") or "" for version in body["versions"]]
    numbers = [tuple(map(int, text.split("."))) for text in offered if re.fullmatch(r"[0-9]+\.[0-9]+", text)]
    return {"highest": max(numbers, default=(0, 0))}


def explain(http: Http, kind: str, record: Record) -> str:
    """The service's own account of why a resource is in an error state."""
    if kind == "server":
        return str((record.get("fault") or {}).get("message") or "")
    if kind != "volume":
        return ""
    try:
        messages = http.get(VOLUME, f"/messages?resource_uuid={record['id']}", "3.5", patience=2)["messages"]
    except CloudError:
        return ""
    return " ".join(dict.fromkeys(message["user_message"] for message in messages))


def console_log(http: Http, server_id: str) -> str:
    """Empty where the cloud has none, or does not show it."""
    request = partial(
        http.once, COMPUTE, "POST", f"/servers/{server_id}/action", {"os-getConsoleOutput": {}}, guarded=False
    )
    try:
        return http.retrying(request, patience=10)["output"] or ""
    except CloudError:
        return ""
