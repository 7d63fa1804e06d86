# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes resources exactly once. A create whose outcome is unknown is looked for before it is sent again."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Sequence
from datetime import datetime

from .._model.kinds import BALANCER, KINDS
from .._model.marks import OWNER_KEY, mark_text
from .._model.snapshot import Record
from .._model.steps import Create, Delete
from .._model.vip_ports import balancer_of
from .._spec.user_data import packed
from .changes import delete
from .errors import CloudError
from .http import Http
from .reads import get, list_all, normalised

_ADMIN_FIELDS = ("binding:profile", "binding:host_id", "floating_ip_address")
_BALANCER_PATIENCE = 300  # Octavia takes one change at a time
_GRACE = 30  # seconds for which a request that got no answer may still be on its way
_MOST_TRIES = 5
_COMMIT_SECONDS = 5  # the balancer that someone else is just making shows later than its port


def create_balancer(http: Http, operation: Create) -> list[Record]:
    """Octavia makes the VIP port first, and forgets it if it then rejects the request."""
    began = http.cloud_time() - 2
    try:
        return create(http, "load_balancer", [operation])
    except CloudError:
        with contextlib.suppress(CloudError):  # a destroy tries again
            _delete_forgotten_ports(http, operation.body["vip_subnet_id"], began)
        raise


def _delete_forgotten_ports(http: Http, subnet_id: str, since: float) -> None:
    ports = list_all(http, "port", {"project_id": http.login.project_id, "fixed_ips": f"subnet_id={subnet_id}"})
    new = [
        each for each in ports if balancer_of(each) and datetime.fromisoformat(each["created_at"]).timestamp() >= since
    ]
    http.sleep(_COMMIT_SECONDS if new else 0)
    for port in new:
        if not get(http, "load_balancer", balancer_of(port) or ""):
            delete(http, "port", Delete(port["id"]))


def create(http: Http, kind: str, operations: Sequence[Create]) -> list[Record]:
    """Several operations go in one request, which Neutron carries out whole or not at all."""
    pauses, busy = http.pauses(_BALANCER_PATIENCE), http.pauses(_BALANCER_PATIENCE)
    tries = 0
    while True:
        try:
            return _post(http, kind, operations)
        except CloudError as error:
            if error.status == 409 and KINDS[kind].service == BALANCER and "immutable" in str(error):
                if next(busy, False):
                    continue
                raise
            tries += 1
            if error.transient or (error.status in (400, 409) and tries > 1) or _made_already(kind, error):
                waiting = _GRACE if error.maybe_in_flight else 0
                if found := _look_for(http, kind, operations, waiting * (4 if error.slow else 1)):
                    return found
            if _made_already(kind, error) and len(operations) == 1 and kind == "security_group_rule":
                return [{"id": ""}]  # someone else's rule does the same job
            if not error.transient or tries == _MOST_TRIES or not next(pauses, False):
                raise _explained(error, operations) from None


def _made_already(kind: str, error: CloudError) -> bool:
    return error.status == 409 and kind in ("keypair", "security_group_rule") and "already exists" in str(error)


def _post(http: Http, kind: str, operations: Sequence[Create]) -> list[Record]:
    api, first = KINDS[kind], operations[0]
    if len(operations) > 1:
        made = http.once(api.service, "POST", api.path, {api.many: [each.body for each in operations]})[api.many]
        return _matched(kind, operations, [normalised(kind, record) for record in made]) or made
    body = dict(first.body)
    if "user_data" in body:
        body["user_data"] = base64.b64encode(packed(body["user_data"])).decode()
    reply = http.once(api.service, "POST", api.path, {api.one: body, **first.beside}, microversion=first.microversion)
    if not reply:
        raise CloudError(f"The answer to POST {api.path} was cut short")
    return [normalised(kind, reply[api.one])]


def _look_for(http: Http, kind: str, operations: Sequence[Create], seconds: float) -> list[Record] | None:
    pauses = http.pauses(seconds)
    while True:
        found = _matched(kind, operations, _candidates(http, kind, operations[0].body))
        if found or not next(pauses, False):
            return found


def _candidates(http: Http, kind: str, body: Record) -> list[Record]:
    if kind == "server":
        servers = list_all(http, kind, {"name": f"^{re.escape(body['name'])}$"})
        # A list can omit a live server, so the port is asked too.
        port = get(http, "port", body["networks"][0]["port"]) or {}
        holder = get(http, kind, port["device_id"]) if port.get("device_id") else None
        return [*servers, holder] if holder else servers
    if kind == "volume":
        return list_all(http, kind, {"metadata": repr({OWNER_KEY: body["metadata"][OWNER_KEY]})})
    return list_all(http, kind, {} if KINDS[kind].mark == "name" else {"project_id": http.login.project_id})


def _matched(kind: str, operations: Sequence[Create], records: list[Record]) -> list[Record] | None:
    by_identity = {_identity(kind, record): record for record in records}
    found = [by_identity.get(_identity(kind, operation.body)) for operation in operations]
    return [record for record in found if record] if all(found) else None


def _identity(kind: str, record: Record) -> object:
    """What a request and the resource that it made have in common. A mark holds the run's id."""
    if KINDS[kind].mark in ("metadata", "description"):
        return mark_text(kind, record), record.get("security_group_id")
    if kind == "server_group":
        rules = {name: int(value) for name, value in (record.get("rules") or {}).items()}
        return record["name"], record.get("policy") or record["policies"][0], str(rules)
    if kind == "monitor":
        return record.get("pool_id") or next((pool["id"] for pool in record["pools"]), None)
    return record["name"]


def _explained(error: CloudError, operations: Sequence[Create]) -> CloudError:
    asked = [field for field in _ADMIN_FIELDS if any(field in operation.body for operation in operations)]
    if error.status != 403 or not asked:
        return error
    service = ", and binding:profile needs the service role" if "binding:profile" in asked else ""
    return CloudError(f"{error} On most clouds only an admin may set {' or '.join(asked)}{service}.", error.status)
