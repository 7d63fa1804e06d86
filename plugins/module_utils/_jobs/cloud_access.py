# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives the work on a cluster's nodes what its cloud controller needs from the cloud."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._apply.engine import Engine
from .._cloud import changes
from .._cloud.errors import CloudError
from .._model.cloud_access import CloudFacts, Credential
from .._model.kinds import BALANCER, IDENTITY, KINDS, VOLUME
from .._model.marks import Note
from .._model.snapshot import Query
from .._model.steps import Delete
from .._node.authority import certificates_in
from .._plan.cluster.credentials import KIND, name_prefix, own_credentials
from .._plan.common.context import Context
from .._plan.common.infrastructure import BALANCED, Infrastructure, read_infrastructure
from .._plan.machine.drift import ZONE
from .._spec.pool import BASTION
from .._spec.problems import Failure

# Of the user's roles, those that it needs. An admin's other rights never reach the cluster.
_ROLES = ("member", "_member_", "reader", "load-balancer_member", "creator")
_AMPHORA = "amphora"


class CloudAccess:
    def __init__(self, engine: Engine, cluster: str, context: Callable[[], Context]) -> None:
        self._engine, self._cluster, self._login = engine, cluster, engine.cloud.http.login
        self._context = context

    def facts(self) -> CloudFacts:
        return self._engine.reading(partial(self._facts, self._context()))

    def _facts(self, ctx: Context) -> CloudFacts:
        infra, login, has_cinder = read_infrastructure(ctx), self._login, VOLUME in ctx.snapshot.services
        servers = (each.server for each in ctx.owned.machines() if each.server and each.slot.pool != BASTION)
        zones = {each.record.get(ZONE) for each in servers} - {None, ""}
        of_cinder = {each["name"] for each in ctx.snapshot.all("volume_zone")} if has_cinder else set()
        gateways = (each.record.get("external_gateway_info") or {} for each in ctx.owned.all("router"))
        external = (infra.floating_ip or {}).get("floating_network_id") or next(gateways, {}).get("network_id", "")
        return CloudFacts(
            auth_url=login.auth_url or "",
            region=login.region or "",
            interface=login.interface,
            authority="".join(certificates_in(Path(login.verify).expanduser().read_text("ascii", "replace")))
            if isinstance(login.verify, str)
            else "",
            insecure=login.verify is False,
            subnet_id=(infra.api_subnet or {}).get("id", ""),
            floating_network_id=external,
            is_closed=infra.note(Note.EXTERNAL) == "none",
            provider=_provider(ctx, infra),
            has_cinder=has_cinder,
            zones_agree=zones <= of_cinder,
        )

    def accepts(self, credential: Credential) -> bool:
        self._engine.journal.secrets.add(credential.secret)
        return self._engine.cloud.http.retrying(partial(self._login.accepts, credential.id, credential.secret))

    def make_credential(self) -> Credential:
        """If the answer is lost, the next try has another name, and the first is deleted as a spare."""
        http, api, login = self._engine.cloud.http, KINDS[KIND], self._login
        roles = [each for each in login.roles if each.lower() in _ROLES]
        if not {"member", "_member_"}.intersection(map(str.lower, roles)):  # this cloud calls it otherwise
            roles = [each for each in login.roles if each.lower() not in ("admin", "manager")]

        def make() -> Credential:
            body = {
                "name": name_prefix(self._engine.snapshot, self._cluster) + secrets.token_hex(4),
                "description": f"For the cloud controller of the Kubernetes cluster {self._cluster}",
                "roles": [{"name": each} for each in roles],
                "unrestricted": False,
            }
            made = http.once(IDENTITY, "POST", api.path, {api.one: body})[api.one]
            self._engine.journal.secrets.add(made["secret"])
            return Credential(made["id"], made["secret"])

        try:
            return http.retrying(make)
        except CloudError as error:
            raise Failure(
                f"kubernetes.cloud_controller: give application_credential, since none could be made. {error}"
            ) from None
        finally:
            self._engine.snapshot.forget([KIND])

    def own_credentials(self) -> list[str]:
        """None, for a login that could not delete them."""
        if self._login.is_restricted:
            return []
        return [
            each["id"] for each in self._engine.reading(partial(own_credentials, self._engine.snapshot, self._cluster))
        ]

    def delete_credential(self, id_: str) -> None:
        changes.delete(self._engine.cloud.http, KIND, Delete(id_))
        self._engine.snapshot.forget([KIND])


def _provider(ctx: Context, infra: Infrastructure) -> str | None:
    """Octavia does not say which is its default, but the API's own balancer shows one that works."""
    if BALANCER not in ctx.snapshot.services:
        return ""
    if ctx.snapshot.read(Query("outage", id=BALANCER)):
        return None
    if infra.api_mode == BALANCED and infra.balancer:
        return infra.balancer.resource.record["provider"]
    names = [each["name"] for each in ctx.snapshot.all("provider")]
    return _AMPHORA if _AMPHORA in names else next(iter(names), "")
