# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cluster_hosts filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: cluster_hosts
short_description: Turn a cluster into hosts for add_host
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Gives the hosts, groups and variables that the inventory plugin P(capo.infra.cluster#inventory) would give.
  - A machine that has no server or no address yet is left out.
positional: ssh_user
options:
  _input:
    description: One item of the C(clusters) that M(capo.infra.os_capo_info) returns.
    type: dict
    required: true
  ssh_user:
    description:
      - The user to log in as. A bastion that was made with its own C(ssh_user) keeps that one.
      - By default the bastion's user, or else the one that Ansible would choose.
    type: str
  private_key_file:
    description:
      - The key for the hop to the bastion, beside those of the SSH agent and C(~/.ssh).
      - By default C(ansible_ssh_private_key_file) or C(ansible_private_key_file) where the filter runs,
        or else the key from C(--private-key) or Ansible's configuration.
    type: str
  kubespray:
    description:
      - Whether to put the hosts in Kubespray's groups.
      - Those can hold only one cluster. If they hold another already, this one stays out, with a warning.
    type: bool
    default: true
  only_unknown:
    description:
      - Leave out the hosts that the inventory has already, unless it describes an earlier server of theirs.
      - Give the others no groups, so that later plays do not find a machine that the run goes on to remove.
    type: bool
    default: false
    version_added: 0.2.0
  by_name:
    description:
      - Return a mapping from each host's name to all the arguments of M(ansible.builtin.add_host), and not a list.
    type: bool
    default: false
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Read the cluster
  capo.infra.os_capo_info:
    cluster: demo
  register: found

- name: Add its machines to the inventory
  ansible.builtin.add_host: "{{ item.vars | combine({'name': item.name, 'groups': item.groups}) }}"
  loop: "{{ found.clusters[0] | capo.infra.cluster_hosts(ssh_user='ubuntu') }}"
  loop_control:
    label: "{{ item.name }}"
"""

RETURN = r"""
_value:
  description:
    - A mapping of C(name), C(groups) and C(vars) for each machine.
    - The bastion comes first, then the control plane, then the workers, each by pool and index.
  type: list
  elements: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.display import Display
from jinja2 import pass_context
from jinja2.runtime import Context

from ..plugin_utils._hosts import configured_key_file, hosts_of
from ..plugin_utils._text import as_text


@pass_context
def cluster_hosts(
    context: Context,
    cluster: object,
    ssh_user: str | None = None,
    private_key_file: str | None = None,
    kubespray: bool = True,
    only_unknown: bool = False,
    by_name: bool = False,
) -> Any:
    if not isinstance(cluster, Mapping) or "machines" not in cluster or "name" not in cluster:
        raise AnsibleFilterError("expected one cluster, such as clusters[0] of what capo.infra.os_capo_info returns")
    key_file = (
        private_key_file
        or context.get("ansible_ssh_private_key_file")
        or context.get("ansible_private_key_file")
        or configured_key_file()
    )
    kubespray = kubespray and not only_unknown and _kubespray_is_free(context, cluster["name"])
    try:
        hosts = hosts_of(cluster, ssh_user, key_file, kubespray=kubespray)
        if only_unknown:
            hosts = [host | {"groups": []} for host in hosts if not _is_known(context, host)]
        if by_name:
            return as_text(
                {host["name"]: host["vars"] | {"name": host["name"], "groups": host["groups"]} for host in hosts}
            )
        return as_text(hosts)
    except ValueError as error:
        problem = str(error)
    # Raised out here, or Ansible would print the message a second time as its own cause.
    raise AnsibleFilterError(problem)


def _kubespray_is_free(context: Context, cluster: str | None) -> bool:
    """Kubespray would join all that is in its groups into one cluster."""
    members = context.get("groups", {}).get("k8s_cluster", [])
    other = context["hostvars"][members[0]].get("capo_cluster") if members else None
    if cluster and other not in (None, cluster):
        Display().warning(f"Kubespray's groups already hold the cluster {other}, so {cluster} stays out.")
    return other in (None, cluster)


def _is_known(context: Context, host: dict[str, Any]) -> bool:
    if host["name"] not in context["groups"]["all"]:
        return False
    return context["hostvars"][host["name"]].get("capo_id") in (None, host["vars"]["capo_id"])


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"cluster_hosts": cluster_hosts}
