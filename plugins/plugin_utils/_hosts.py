# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster's machines as Ansible hosts, for the inventory plugin and the cluster_hosts filter alike."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from ansible import constants, context

from ..module_utils._kubernetes.kubeconfig import Kubeconfig
from ..module_utils._model.marks import digest
from ..module_utils._model.snapshot import Record
from ..module_utils._report.ssh import Route, is_plain, routes

KUBESPRAY_GROUPS = {
    "bastion": ("bastion",),
    "control_plane": ("kube_control_plane", "etcd", "k8s_cluster"),
    "worker": ("kube_node", "k8s_cluster"),
}
# What `_ssh_args` gives for a machine behind a bastion, but with the key that is in force when Ansible connects.
# It is a constant, so nothing from the cloud ever becomes part of a template.
LATE_SSH_ARGS = (
    "{% set key = ansible_ssh_private_key_file | default(ansible_private_key_file) | default(capo_private_key_file) %}"
    "{{ capo_host_key_args }} -o "
    "{{ ('ProxyCommand=' ~ capo_proxy_command"
    " ~ (' -i ' ~ (key | replace('%', '%%') | quote) if key else '')) | quote }}"
)
MACHINE_FACTS = (
    *("id", "name", "status", "role", "pool", "index", "provider_id", "availability_zone"),
    *("flavor", "image", "image_id"),
    *("private_ip", "floating_ip", "addresses", "volumes", "metadata", "tags"),
)
_CLUSTER_FACTS = ("api_address", "api_private_address", "api_port")


def hosts_of(
    cluster: Mapping[str, Any],
    ssh_user: str | None = None,
    key_file: str | None = None,
    *,
    kubespray: bool = True,
    taken: Iterable[str] = (),
) -> list[Record]:
    """`name`, `groups` and `vars` of each machine. `taken` holds the host names of other clusters."""
    if ssh_user and not is_plain(ssh_user):
        raise ValueError(f"ssh_user: {ssh_user!r} is not a login name: use letters, digits, '.', '_' and '-'")
    kubespray, kubeconfig = kubespray and bool(cluster["name"]), _kubeconfig_of(cluster)
    return [
        {
            "name": route.name,
            "groups": _groups(cluster["name"], route.machine, kubespray),
            "vars": _connection(route, key_file)
            | _node_addresses(route.machine)
            | _facts(cluster, route.machine, kubeconfig),
        }
        for route in routes(sorted(cluster["machines"], key=_order), ssh_user, taken)
    ]


def configured_key_file() -> str | None:
    """From --private-key, ANSIBLE_PRIVATE_KEY_FILE or ansible.cfg. Ansible gives it to the last hop only."""
    return context.CLIARGS.get("private_key_file") or constants.DEFAULT_PRIVATE_KEY_FILE


def configured_user() -> str | None:
    """From -u, ANSIBLE_REMOTE_USER or ansible.cfg."""
    return context.CLIARGS.get("remote_user") or constants.DEFAULT_REMOTE_USER


def _order(machine: Record) -> tuple[bool, str, int, str]:
    """Kubespray starts the cluster on the first control-plane host, and numbers etcd members by position."""
    return machine["role"] != "control_plane", machine["pool"] or "", machine["index"] or 0, machine["name"]


def _groups(cluster: str | None, machine: Record, kubespray: bool) -> list[str]:
    by = {
        "cluster": cluster,
        "pool": machine["pool"] and f"{cluster}_{machine['pool']}",
        "role": machine["role"],
        "zone": machine["availability_zone"],
    }
    own = [re.sub(r"[^A-Za-z0-9_]", "_", f"capo_{kind}_{value}") for kind, value in by.items() if value]
    return [*own, *(KUBESPRAY_GROUPS.get(machine["role"], ()) if kubespray else ())]


def _kubeconfig_of(cluster: Mapping[str, Any]) -> str | None:
    if not (kubernetes := cluster.get("kubernetes")):
        return None
    hosts = (cluster["api_address"], cluster["api_private_address"])
    return kubernetes.get("kubeconfig") or str(Kubeconfig(cluster["name"], cluster.get("location", ""), hosts).path)


def _facts(cluster: Mapping[str, Any], machine: Record, kubeconfig: str | None) -> Record:
    facts = {"cluster": cluster["name"]} | {key: cluster.get(key) for key in _CLUSTER_FACTS}
    facts |= {key: machine.get(key) for key in MACHINE_FACTS}
    if kubernetes := cluster.get("kubernetes"):
        facts |= {key: kubernetes[key] for key in ("pod_cidr", "service_cidr")}
        facts["kubeconfig"] = kubeconfig
        facts["node_name"] = machine["name"].lower() if machine["pool"] else None
    return {f"capo_{key}": value for key, value in facts.items()}


def _node_addresses(machine: Record) -> Record:
    """Without these, Kubespray would take the address that SSH uses, or that of the default route."""
    found: Record = {}
    internal = (each["address"] for each in machine.get("addresses", ()) if each["type"] == "InternalIP")
    for address in filter(None, (machine["private_ip"], *internal)):
        for name in ("ip6", "access_ip6") if ":" in address else ("ip", "access_ip"):
            found.setdefault(name, address)
    return found


def _connection(route: Route, key_file: str | None) -> Record:
    settings: Record = {
        "ansible_host": route.address,
        "ansible_ssh_common_args": _ssh_args(route, key_file),
        # AWX and Kubespray turn checking off for all hosts, which would win over accept-new.
        "ansible_host_key_checking": True,
        # Ansible shares connections by address, and two clusters may well use the same private addresses.
        "ansible_control_path": f"%(directory)s/{digest(route.machine['id'], 10)}-%%p-%%r",
    }
    if route.user:
        settings["ansible_user"] = route.user
    if route.jump:
        settings |= {"capo_proxy_command": _proxy_command(route.jump), "capo_private_key_file": key_file or ""}
        settings["capo_host_key_args"] = _key_args(route)
    return settings


def _key_args(route: Route) -> str:
    return " ".join(f"-o {shlex.quote(f'{name}={value}')}" for name, value in route.key_options.items())


def _proxy_command(bastion: Route) -> str:
    """ProxyJump cannot carry options for the jump. %r is the user that logs in to the node."""
    return f"ssh {_key_args(bastion)} -l {bastion.user or '%r'} -W '[%h]:%p' {bastion.address}"


def _ssh_args(route: Route, key_file: str | None) -> str:
    if not route.jump:
        return _key_args(route)
    identity = f" -i {shlex.quote(key_file.replace('%', '%%'))}" if key_file else ""
    return f"{_key_args(route)} -o {shlex.quote(f'ProxyCommand={_proxy_command(route.jump)}{identity}')}"
