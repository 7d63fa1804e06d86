# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns the `capo_cluster_*` variables into the arguments of each module that the roles call."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._spec.connection import CONNECTION_ALIASES, CONNECTION_OPTIONS
from ..module_utils._spec.definition import installs_kubernetes, only, split_definition
from ..module_utils._spec.fields import Fields, to_flag, to_text, without_blanks
from ..module_utils._spec.install import InstallSpec
from ..module_utils._spec.modules import PLAN_VARIABLES
from ..module_utils._spec.options import FLAG, PATH, TEXT, Option, any_mapping, list_of
from ..module_utils._spec.problems import Problems
from ..module_utils._spec.run import Run
from ._metrics import against_metrics
from ._own_files import against_reporting

PREFIX = "capo_cluster_"
HOOKS = ("before_delete", "after_create")
# Beside the options of os_capo_plan, the variables that only the roles read.
VARIABLES = PLAN_VARIABLES | {
    **Run.options("on_failure", "purge_services"),
    "connection": Option(
        any_mapping(CONNECTION_OPTIONS),
        ("The modules' connection options, such as C(cloud). Unset, the SDK's own defaults apply.",),
    ),
    "add_hosts": Option(FLAG, ("Whether the machines are added to the in-memory inventory for later plays.",), True),
    "fail_on_drift": Option(
        FLAG, ("Makes C(status) fail if anything is missing, outdated, unhealthy or would be changed.",), False
    ),
    "own_variables": Option(
        list_of(TEXT), ("Your own variables that start like the collection's. C(*) stands for any text.",)
    ),
    "report_path": Option(PATH, ("Where the playbook writes its plan and its result as JSON, on the controller.",)),
    "metrics_path": Option(PATH, ("Where C(maintain) writes metrics in Prometheus's text format, on the controller.",)),
}
_PACE = ("timeout", "concurrency")
DESTROY_VARIABLES = ("name", "connection", *_PACE, "protected", "purge_volumes", "purge_services", "report_path")
ADOPT_VARIABLES = ("name", *_PACE, "ssh_user", "ssh_private_key_file", "trust_first_host_key")
_KUBE_NODE = {
    "kubeconfig": "kubeconfig",
    "kube_context": "context",
    "kubectl": "kubectl",
    "node_timeout": "timeout",
    "drain_unmanaged_pods": "force",
}
# Less those that must not be passed over in silence.
_FOR_KUBERNETES = InstallSpec.options().keys() - {"ssh_authorized_keys", "rotate", "backups"}
_POOL_SIZE = re.compile("(.+)_size")


def is_known(variable: str) -> bool:
    return variable in VARIABLES or bool(_POOL_SIZE.fullmatch(variable))


def arguments_for(use: str, variables: Mapping[str, Any], pool: str | None = None) -> dict[str, Any]:
    """`variables` are named without their prefix. Faults in the definition are left for os_capo_plan to report."""
    given = without_blanks(variables)
    if use == "kube_node":
        return {option: given[name] for name, option in _KUBE_NODE.items() if name in given}
    common = _connection(given)
    if use == "lease":
        return common | only(given, ("timeout",)) | {"cluster": given.get("name")}
    if use == "destroy":
        return common | only(given, ("name", *_PACE, "protected", "purge_volumes", "purge_services"))
    if use == "adopt":
        return common | only(given, ADOPT_VARIABLES)
    definition = only(given, PLAN_VARIABLES) | _pool_sizes(given)
    if not installs_kubernetes(given):  # other tasks use some of these, and check them for themselves
        definition = {name: value for name, value in definition.items() if name not in _FOR_KUBERNETES}
    if use in ("plan", "kubernetes"):
        return common | definition
    split = split_definition(Fields({"bastion": {}} | definition, "", None, Problems()))
    if use == "cluster":
        return common | only(given, _PACE) | split.cluster
    common |= only(given, (*_PACE, "reuse_volumes", "purge_volumes", "on_failure"))
    if use == "bastion":
        return common | (split.bastion or {})
    if use == "pool":
        by_name = {str(each["name"]): each for each in split.pools}
        return common | only(given, ("force", "ignore_quorum", "remove_machines")) | by_name[str(pool)]
    raise ValueError(
        f"{use!r} is not one of plan, lease, cluster, bastion, pool, kubernetes, adopt, destroy, kube_node"
    )


def _connection(given: Mapping[str, Any]) -> dict[str, Any]:
    problems = Problems()
    known = (*CONNECTION_OPTIONS, *CONNECTION_ALIASES)
    fields = Fields(given.get("connection"), f"{PREFIX}connection", known, problems)
    problems.raise_any()
    return fields.raw


def _pool_sizes(given: Mapping[str, Any]) -> dict[str, Any]:
    """A survey's answers are flat: `capo_cluster_worker_size` sets the size of the pool `worker`."""
    flat = {found[1]: size for name, size in given.items() if (found := _POOL_SIZE.fullmatch(name))}
    pools, sizes = given.get("pools"), given.get("pool_sizes", {})
    if not flat or not isinstance(sizes, Mapping):
        return {}
    names = [str(pool.get("name")) for pool in (pools if isinstance(pools, list) else ()) if isinstance(pool, Mapping)]
    by_variable = {re.sub(r"\W", "_", name): name for name in names}
    return {"pool_sizes": {**sizes, **{by_variable.get(name, name): size for name, size in flat.items()}}}


def check_role_variables(variables: Mapping[str, Any]) -> None:
    """Those that no module reads."""
    fields = Fields({PREFIX + name: value for name, value in variables.items()}, "", None, Problems())
    for name in ("add_hosts", "fail_on_drift"):
        fields.value(PREFIX + name, to_flag)
    for key, against in ((f"{PREFIX}report_path", against_reporting), (f"{PREFIX}metrics_path", against_metrics)):
        path = fields.value(key, lambda value: Path(to_text(value, 4096)).expanduser())
        if path and (why := against(path, str(variables.get("name") or ""))):
            fields.refuse(key, why)
    fields.problems.raise_any()
