# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Each service's quotas in one form: name, limit (-1 for none) and use."""

from __future__ import annotations

from .._model.kinds import BALANCER, COMPUTE, NETWORK, VOLUME
from .._model.snapshot import Record
from .errors import CloudError
from .http import Http

_PATIENCE = 3  # a quota that cannot be read is only a warning
_NOVA = {
    "instances": ("maxTotalInstances", "totalInstancesUsed"),
    "cores": ("maxTotalCores", "totalCoresUsed"),
    "ram": ("maxTotalRAMSize", "totalRAMUsed"),
    "server_groups": ("maxServerGroups", "totalServerGroupsUsed"),
    "server_group_members": ("maxServerGroupMembers", None),
    "key_pairs": ("maxTotalKeypairs", None),
    "metadata_items": ("maxServerMeta", None),
}
_OCTAVIA_OLD_NAMES = {"load_balancer": "loadbalancer", "health_monitor": "healthmonitor"}


def read_quotas(http: Http, service: str) -> list[Record]:
    """`used` is None where the service does not say."""
    try:
        return {COMPUTE: _nova, NETWORK: _neutron, VOLUME: _cinder, BALANCER: _octavia}[service](http)
    except CloudError as error:
        return [{"unreadable": str(error)}]
    except (KeyError, TypeError):
        return [{"unreadable": "the answer has an unknown form"}]


def _nova(http: Http) -> list[Record]:
    limits = http.get(COMPUTE, "/limits", patience=_PATIENCE)["limits"]["absolute"]
    return [{"name": name, "limit": limits[most], "used": limits.get(used)} for name, (most, used) in _NOVA.items()]


def _neutron(http: Http) -> list[Record]:
    quotas = http.get(NETWORK, f"/quotas/{http.login.project_id}/details", patience=_PATIENCE)["quota"]
    return [
        {"name": name, "limit": quota["limit"], "used": quota["used"] + quota["reserved"]}
        for name, quota in quotas.items()
    ]


def _cinder(http: Http) -> list[Record]:
    quotas = http.get(VOLUME, f"/os-quota-sets/{http.login.project_id}?usage=true", patience=_PATIENCE)["quota_set"]
    return [
        {"name": name, "limit": quota["limit"], "used": quota["in_use"] + quota["reserved"]}
        for name, quota in quotas.items()
        if isinstance(quota, dict)
    ]


def _octavia(http: Http) -> list[Record]:
    quotas = http.get(BALANCER, f"/lbaas/quotas/{http.login.project_id}", patience=_PATIENCE)["quota"]
    limits = {_OCTAVIA_OLD_NAMES.get(name, name): limit for name, limit in quotas.items() if limit is not None}
    return [{"name": name, "limit": limit, "used": None} for name, limit in limits.items()]
