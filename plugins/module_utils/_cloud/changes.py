# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Updates and deletes. Each is safe to send again after a lost answer."""

from __future__ import annotations

from urllib.parse import quote

from .._model.kinds import BALANCER, KINDS, Kind
from .._model.snapshot import Record
from .._model.steps import Amend, Delete, Send
from .errors import CloudError
from .http import Http
from .reads import get

_IN_USE_PATIENCE = 15  # a service may take a moment to see that the last user is gone
_BALANCER_PATIENCE = 300


def send(http: Http, kind: str, operation: Send) -> None:
    service = KINDS[operation.via or kind].service
    pauses, busy = http.pauses(), http.pauses(_BALANCER_PATIENCE)
    repeated = False
    while True:
        try:
            http.once(service, operation.method, operation.path, operation.body, microversion=operation.microversion)
        except CloudError as error:
            if (repeated and error.status in operation.if_repeated) or (operation.method, error.status) == (
                "DELETE",
                404,
            ):
                return
            repeated |= error.transient
            waiting = busy if (service, error.status) == (BALANCER, 409) else pauses if error.transient else iter(())
            if not next(waiting, False):
                raise
        else:
            return


def amend(http: Http, kind: str, operation: Amend) -> None:
    """Read, merge and write; Neutron's revision number makes the three one."""
    api = KINDS[kind]
    pauses = http.pauses()
    while True:
        record = get(http, kind, operation.id)
        if record is None:
            raise CloudError(f"The {kind} {operation.id} was deleted by someone else", 404)
        body = dict(operation.values)
        for field in {*operation.add, *operation.remove}:
            kept = [item for item in record.get(field) or () if item not in operation.remove.get(field, ())]
            body[field] = kept + [item for item in operation.add.get(field, ()) if item not in kept]
        try:
            path = f"{api.path}/{operation.id}"
            http.once(api.service, "PUT", path, {api.one: body}, revision=record.get("revision_number"))
        except CloudError as error:
            if not (error.transient or error.status == 412) or not next(pauses, False):
                raise
        else:
            return


def delete(http: Http, kind: str, operation: Delete) -> str | None:
    """Returns the service's words where its policy forbade the delete, and the fallback was taken."""
    api = KINDS[kind]
    path = f"{api.path}/{quote(operation.id, safe='')}{api.delete_query}"
    in_use = http.pauses(_BALANCER_PATIENCE if api.service == BALANCER else _IN_USE_PATIENCE)
    while operation.id:
        try:
            http.retrying(lambda: http.once(api.service, "DELETE", path))
        except CloudError as error:
            if error.status == 403 and operation.if_forbidden:
                send(http, kind, operation.if_forbidden)
                return str(error)
            if error.status not in (400, 404, 409):
                raise
            if error.status == 404 or _is_going(api, get(http, kind, operation.id)):
                break
            if not next(in_use, False):
                raise
        else:
            break
    return None


def _is_going(api: Kind, record: Record | None) -> bool:
    return record is None or record.get(api.status) in api.deleting
