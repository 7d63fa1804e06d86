# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a whole definition, for os_capo_plan and os_capo_kubernetes."""

from __future__ import annotations

from .._model.gates import GATE_OPTIONS, SAFEGUARDS, Gates
from .._plan.definition import Definition, OwnKubeconfig
from .._spec.cluster import ClusterSpec
from .._spec.definition import MOST_MACHINES, ModuleArguments, installs_kubernetes, split_definition
from .._spec.fields import Fields
from .._spec.install import InstallSpec
from .._spec.modules import PARTS, PlanCall, RolloutSpec
from .._spec.nodes import NodeSettings
from .._spec.pool import BASTION, PoolName, PoolSpec, check_name_length, read_bastion, read_pool
from .._spec.problems import nearest
from .._spec.run import Run


def read_definition(fields: Fields, run: Run) -> Definition:
    given, rollout = PlanCall.read(fields), RolloutSpec.read(fields)
    parts = PARTS if given.parts is None else given.parts
    if parts == (BASTION,):  # asking for the bastion alone is enough to get one
        fields.raw.setdefault(BASTION, {})
    split = split_definition(fields)
    check_name_length(fields, f"{given.name}-{BASTION}")
    pools, absent = _read_pools(fields, split, given.name)
    names = [*(pool.name for pool in pools), *absent]
    for unknown in sorted(set(rollout.only_pools or ()) - {*names, BASTION}):
        fields.refuse("only_pools", f"there is no pool {unknown!r}; {nearest(unknown, [*names, BASTION])}")

    def chosen(part: str, pool: str) -> bool:
        return bool(pool) and part in parts and (rollout.only_pools is None or pool in rollout.only_pools)

    bastion = None
    bastion_absent = bool(split.bastion and split.bastion["state"] == "absent")
    if split.bastion and not bastion_absent:
        bastion = read_bastion(Fields(split.bastion, BASTION, None, fields.problems), given.name)
    cluster = ClusterSpec.read(Fields(split.cluster, "", None, fields.problems))
    _check_references(fields, cluster, names, bastion_absent=bastion_absent)
    for name in sorted(set(rollout.remove_machines) & set(rollout.replace_machines or ())):
        fields.refuse("remove_machines", f"{name} is also in replace_machines: name it in only one")
    named = rollout.replace_machines if run.replace else None
    gates = [gate for gate, option in GATE_OPTIONS.items() if getattr(rollout, option)]
    for index, settings in enumerate(split.node_settings.values()):
        if settings != NodeSettings() and not installs_kubernetes(fields.raw):
            fields.refuse(
                f"pools[{index}]", "has labels, taints or kubelet settings, which need capo_cluster_kubernetes"
            )
    install = InstallSpec.read(fields) if "pools" in parts else InstallSpec()
    for file in install.kubernetes.files if install.kubernetes and fields.given("pools") else ():
        for name in sorted(set(file.pools or ()) - set(names)):
            fields.problems.add(f"{file.where}.pools", f"there is no pool {name!r}; {nearest(name, names)}")
    kubeconfig = None
    if rollout.kubeconfig and not install.kubernetes:
        kubeconfig = OwnKubeconfig(rollout.kubeconfig, rollout.kube_context, rollout.kubectl)
    safeguards = {name for name in SAFEGUARDS if getattr(rollout, name)}
    if not kubeconfig:
        safeguards.discard("kubeconfig")
    return Definition(
        cluster=cluster if "cluster" in parts else None,
        bastion=bastion if chosen(BASTION, BASTION) else None,
        bastion_absent=bastion_absent and chosen(BASTION, BASTION) and not run.replace,
        pools=[pool for pool in pools if chosen("pools", pool.name)],
        absent_pools=[each for each in absent if chosen("pools", each) and not run.replace],
        all_pool_names=names if "pools" in parts and fields.given("pools") else None,
        roll=run.replace,
        outdated=run.replace and named is None,
        named=() if run.stage else named or (),  # in mid-run, a machine that is done would count again
        removed=rollout.remove_machines,
        gates=Gates.of(gates, rolling=run.replace, cloud_only=rollout.cloud_only, installs=bool(install.kubernetes)),
        safeguards=frozenset(safeguards),
        declined=rollout.declined,
        discard_local_volumes=rollout.discard_local_volumes,
        only_pools=rollout.only_pools,
        cloud_only=rollout.cloud_only,
        prune=run.prune and "cluster" in parts,
        install=install,
        node_settings={
            pool.name: split.node_settings.get(pool.name, NodeSettings())
            for pool in pools
            if chosen("pools", pool.name)
        },
        dns_name=cluster.api.dns_name,
        under_way=bool(run.stage),
        restore=given.restore and not run.stage,
        kubeconfig=kubeconfig,
        left_to_cluster=cluster if run.replace and "cluster" not in parts else None,
        patch=given.patch,
        maintain=given.maintain,
        spared_pools=absent if run.replace else (),
    )


def _check_references(fields: Fields, cluster: ClusterSpec, names: list[str], *, bastion_absent: bool) -> None:
    """From the cluster's part to the bastion, and to the pools of these `names`."""
    if cluster.security and bastion_absent:
        for rule in cluster.security.rules or ():
            if BASTION in rule.remote_roles:
                fields.problems.add(f"{rule.where}.remote_roles", "names the bastion, which is not enabled")
    for balancer in (each for each in cluster.load_balancers or () if each.present and fields.given("pools")):
        for name in sorted(set(balancer.pools) - set(names)):
            fields.problems.add(f"{balancer.where}.pools", f"there is no pool {name!r}; {nearest(name, names)}")


def _read_pools(fields: Fields, split: ModuleArguments, cluster: str) -> tuple[list[PoolSpec], list[str]]:
    """Returns those that are present, and the names of those that are absent."""
    present, absent = [], []
    for raw in split.pools:
        pool = Fields(raw, f"pools[{raw.get('name') or ''}]", None, fields.problems)
        if raw["state"] == "absent":
            absent.append(PoolName.read(pool).name)
        else:
            present.append(read_pool(pool, cluster, split.autoscaled.get(str(raw.get("name")))))
    if (total := sum(pool.size or 0 for pool in present)) > MOST_MACHINES:
        fields.refuse("pools", f"have {total} machines in all; the most is {MOST_MACHINES}")
        fields.problems.raise_any()
    return present, absent
