# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The capo.infra.cluster inventory plugin."""

from __future__ import annotations

DOCUMENTATION = r"""
name: cluster
short_description: The machines of clusters that capo.infra built
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads a file whose name ends in C(.capo.yml) or C(.capo.yaml).
  - Groups hosts as C(capo_cluster_CLUSTER), C(capo_pool_CLUSTER_POOL), C(capo_role_ROLE) and C(capo_zone_ZONE).
  - Where it finds exactly one cluster, it also fills Kubespray's groups C(kube_control_plane), C(etcd), C(kube_node),
    C(k8s_cluster) and C(bastion), in index order.
  - Machines are reached through their cluster's bastion, if it has one. Host keys are accepted on first use and
    filed under the server's id.
  - O(cluster), O(ssh_user) and the connection options may hold templates. Text from the cloud is never a template.
requirements:
  - openstacksdk >= 1.0
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
  - capo.infra._options.inventory
options:
  plugin:
    description: Marks the file as one for this plugin.
    type: str
    required: true
    choices: [capo.infra.cluster]
  cluster:
    description: The cluster to list. By default all in the project, and the machines that belong to none.
    type: str
  ssh_user:
    description:
      - The user to log in as. A bastion that was made with its own C(ssh_user) keeps that one.
      - By default the bastion's user, or else the one that Ansible would choose.
    type: str
seealso:
  - module: capo.infra.os_capo_info
  - plugin: capo.infra.cluster_hosts
    plugin_type: filter
"""

EXAMPLES = r"""
---
# demo.capo.yml: one cluster, ready for Kubespray
plugin: capo.infra.cluster
cluster: demo
ssh_user: ubuntu

---
# all.capo.yml: every cluster of a project, with more groups and a cache
plugin: capo.infra.cluster
cloud: production
compose:
  team: capo_metadata.team | default('nobody')
groups:
  stopped: capo_status == 'SHUTOFF'
keyed_groups:
  - key: capo_flavor
    prefix: flavor
cache: true
cache_plugin: ansible.builtin.jsonfile
cache_connection: ~/.cache/capo-inventory
cache_timeout: 300
"""

import json
import os
from typing import Any

from ansible import template
from ansible.errors import AnsibleParserError
from ansible.module_utils.basic import missing_required_lib
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable

from ..module_utils._apply.engine import Host
from ..module_utils._cloud.login import OLDEST_SDK, sdk_is_usable
from ..module_utils._jobs.call import call
from ..module_utils._jobs.info import INFO
from ..module_utils._model.marks import digest
from ..module_utils._model.snapshot import Record
from ..module_utils._spec.connection import CONNECTION_ALIASES, CONNECTION_OPTIONS, masked
from ..plugin_utils._hosts import KUBESPRAY_GROUPS, LATE_SSH_ARGS, configured_key_file, hosts_of
from ..plugin_utils._text import as_text


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "capo.infra.cluster"

    def verify_file(self, path: str) -> bool:
        return super().verify_file(path) and path.endswith((".capo.yml", ".capo.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._refuse_unknown(self._read_config_data(path))
        self.templar.available_variables = self._vars
        arguments = {name: self._templated(name) for name in ("cluster", *CONNECTION_OPTIONS)}
        ssh_user = self._templated("ssh_user")
        clusters = self._clusters(path, arguments, cache)
        if arguments["cluster"] and not clusters:
            self.display.warning(f"{path}: the project has no cluster named {arguments['cluster']}.")
        kubespray = self._claim_kubespray_groups(path, [each["name"] for each in clusters if each["name"]])
        taken: list[str] = []
        for cluster in clusters:
            try:
                hosts = hosts_of(cluster, ssh_user, configured_key_file(), kubespray=kubespray, taken=taken)
            except ValueError as error:
                raise AnsibleParserError(str(error)) from None
            taken += [host["name"] for host in hosts]
            for host in hosts:
                self._add(host)

    def _refuse_unknown(self, config: Record) -> None:
        """Ansible ignores a misspelt option, and a misspelt `cluster` would select every cluster."""
        known = {*self.option_definitions, *CONNECTION_ALIASES}
        if unknown := sorted(str(name) for name in config if name not in known):
            raise AnsibleParserError(f"{self.NAME} has no option {', '.join(unknown)}.")

    def _templated(self, option: str) -> Any:
        """As plain data: str() also opens a vaulted value."""
        return json.loads(json.dumps(self.templar.template(self.get_option(option)), default=str))

    def _clusters(self, path: str, arguments: Record, may_read_cache: bool) -> list[Record]:
        if not self.get_option("cache"):
            return self._read(arguments)
        # One file can stand for several clouds and clusters, by way of templates and OS_CLOUD.
        environment = {name.lower(): value for name, value in os.environ.items() if name.startswith("OS_")}
        key = f"{self.get_cache_key(path)}_{digest(masked([arguments, environment]), 12)}"
        clusters = self._cache.get(key) if may_read_cache else None
        if clusters is None:
            clusters = self._cache[key] = self._read(arguments)
        return clusters

    def _read(self, arguments: Record) -> list[Record]:
        if not sdk_is_usable():
            raise AnsibleParserError(missing_required_lib(f"openstacksdk>={'.'.join(map(str, OLDEST_SDK))}"))
        result = call(INFO, arguments, Host())
        for warning in result["warnings"]:
            self.display.warning(warning)
        if result.get("failed"):
            raise AnsibleParserError(result["msg"])
        return result["clusters"]

    def _claim_kubespray_groups(self, path: str, clusters: list[str]) -> bool:
        """Kubespray would join all that is in its groups into one cluster."""
        if len(clusters) != 1:
            return False
        members = self.inventory.groups["k8s_cluster"].get_hosts() if "k8s_cluster" in self.inventory.groups else []
        if others := {host.vars.get("capo_cluster") for host in members} - {None, *clusters}:
            self.display.warning(
                f"{path}: Kubespray's groups already hold the cluster {min(others)}, so {clusters[0]} stays out."
            )
            return False
        for groups in KUBESPRAY_GROUPS.values():
            for group in groups:
                self.inventory.add_group(group)
        return True

    def _add(self, host: Record) -> None:
        name, variables = host["name"], as_text(host["vars"])
        if "capo_proxy_command" in variables:
            # Before ansible-core 2.19, any text that is not marked otherwise is a template.
            variables["ansible_ssh_common_args"] = getattr(template, "trust_as_template", str)(LATE_SSH_ARGS)
        self.inventory.add_host(name)
        for group in host["groups"]:
            self.inventory.add_child(self.inventory.add_group(group), name)
        for key, value in variables.items():
            self.inventory.set_variable(name, str(key), value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, name, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), {}, name, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), {}, name, strict)
