# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of each module. Most are declared where they are read; those of a single module are declared here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

from .._model.gates import SAFEGUARDS
from .._model.phases import DESCRIPTIONS, Phase
from .._provider_id import server_id
from .access import LoginSpec
from .adoption import AdoptionSpec
from .cluster import ClusterSpec
from .connection import CONNECTION_OPTIONS
from .definition import CLUSTER_NAME, DEFINITION_OPTIONS
from .fields import Fields, is_false, to_label, to_text
from .install import InstallSpec
from .machine import MachineSpec
from .options import FLAG, PATH, TEXT, Option, Spec, choice, integer, list_of, option, scalar
from .pool import BASTION, BASTION_OPTIONS, LARGEST_POOL, LONGEST_NAME, PoolSpec
from .rules import NODE_ROLES
from .run import Run

PARTS = ("cluster", "bastion", "pools")


@dataclass(frozen=True)
class InCluster(Spec):
    cluster: str = option(
        CLUSTER_NAME.type, "The cluster's name. The cluster need not exist.", default="", required=True
    )


@dataclass(frozen=True)
class NamedCluster(Spec):
    name: str = option(CLUSTER_NAME.type, *CLUSTER_NAME.description, default="", required=True)


@dataclass(frozen=True)
class InstanceCall(Spec):
    name: str = option(
        scalar(lambda value: to_text(value, LONGEST_NAME)),
        f"The machine's name, of at most {LONGEST_NAME} characters.",
        default="",
        required=True,
    )
    cluster: str = option(
        scalar(to_label),
        "The cluster that the machine belongs to. Without one, the machine needs C(networks) or C(ports). It is part "
        "of the machine's identity, so give it with C(state=absent) too.",
        default="",
    )
    role: str | None = option(
        choice(*NODE_ROLES), "By default a new machine in a cluster is a worker. It cannot change later."
    )


@dataclass(frozen=True)
class Removal(Spec):
    remove_machines: tuple[str, ...] = option(
        list_of(TEXT),
        "The machines that go when their pool shrinks, in place of the highest. Lower the pool's size by as many, "
        "unless it has none.",
        "The gap stays until the pool grows again. Growing passes over the names that are still given.",
        default=(),
    )


@dataclass(frozen=True)
class PoolCall(InCluster, Removal):
    members: tuple[str, ...] | None = option(
        list_of(TEXT),
        "The names of machines to replace, outdated or not. Each call replaces them again. An empty list replaces "
        "none, also with C(replace).",
    )
    surge: int | None = option(
        integer(0, LARGEST_POOL),
        "Hold this many extra workers when the call ends; V(0) removes them. It is for a roll in several calls, as "
        "M(capo.infra.os_capo_plan) lays one out.",
    )


@dataclass(frozen=True)
class InfoCall(Spec):
    cluster: str = option(scalar(to_label), "The name of the one cluster to describe. By default all.", default="")
    role: str | None = option(choice(*NODE_ROLES, BASTION), "List only the machines of this role.")
    server: str | None = option(
        scalar(server_id),
        "List only the machine with this provider id, in any spelling, or this server id, and only its cluster.",
        name="provider_id",
    )


@dataclass(frozen=True)
class RolloutSpec(Removal):
    """How the roles take nodes down and bring new ones in."""

    kubeconfig: str | None = option(
        PATH,
        "Path of the kubeconfig with which the roles drain and check nodes.",
        "A plan that takes down a live node needs this or C(before_delete) to drain it, and this or C(after_create) "
        "to prove its successor. With C(kubernetes), this one is not used.",
        "A pool whose machines were built with one of these three keeps needing it, until it is given as V(false).",
    )
    kube_context: str | None = option(TEXT, "The kubeconfig's context, if not its current one.")
    kubectl: str | None = option(PATH, "Path of kubectl, if it is not on PATH.")
    before_delete: str | None = option(
        PATH, "Path of a task file that the roles run before they take nodes down. It gets the list C(capo_machines)."
    )
    after_create: str | None = option(
        PATH, "Path of a task file that the roles run after new nodes are up. It gets the list C(capo_machines)."
    )
    cloud_only: bool = option(
        FLAG,
        "Accept that nodes are taken down with nothing drained or checked. Also accept unproven machines whose gate "
        "is no longer given.",
        default=False,
    )
    discard_local_volumes: bool = option(
        FLAG, "Allow deleting a server whose node holds the data of a claim, as a local volume does.", default=False
    )
    only_pools: tuple[str, ...] | None = option(
        list_of(TEXT), "Limits a run to these pools; V(bastion) counts as one. An empty list selects none."
    )
    replace_machines: tuple[str, ...] | None = option(
        list_of(TEXT),
        "Makes a rolling update replace just these machines, outdated or not. An empty list selects none.",
    )
    declined: frozenset[str] = frozenset()  # the safeguards that are given as false

    def checked(self, fields: Fields) -> Self:
        declined = frozenset(name for name in SAFEGUARDS if is_false(getattr(self, name)))
        unset: dict[str, Any] = dict.fromkeys(declined)
        return replace(self, declined=declined, **unset)


@dataclass(frozen=True)
class PlanCall(NamedCluster):
    parts: tuple[str, ...] | None = option(
        list_of(choice(*PARTS)),
        "What to plan; by default all three. V(bastion) alone plans one even if C(bastion) is omitted.",
    )
    on_problem: str = option(
        choice("fail", "warn"),
        "V(warn) skips the quota check and turns conflicts with the cloud into warnings. Faults in the options "
        "always fail.",
        default="fail",
    )
    restore: bool = option(FLAG, "Plan to start the control plane anew from C(backup_path).", default=False)
    patch: bool = option(
        FLAG, "Plan only to upgrade the machines' packages, and to reboot those that need it.", default=False
    )
    maintain: bool = option(
        FLAG,
        "Plan only one pass that heals, scales, renews certificates, defragments etcd and backs up. It plans nothing "
        "while another run holds the lease.",
        default=False,
    )
    misspelt: tuple[str, ...] = option(
        list_of(TEXT), "For the roles. Faults in the names of their variables, to be told with all others.", default=()
    )
    in_role: bool = option(
        FLAG,
        "For the roles; what it does may change between releases. The call then prints the plan, takes the lease if "
        "there is work, and writes the kubeconfig where that is missing.",
        default=False,
    )


@dataclass(frozen=True)
class KubernetesCall(LoginSpec, NamedCluster):
    actions: tuple[str, ...] = option(
        list_of(choice(*map(str, Phase))),
        "What to do, always in the order of the choices.",
        *(f"V({name}) {text}." for name, text in DESCRIPTIONS.items()),
        default=("join", "builtins", "addons", "ready", "components", "workloads"),
    )
    machines: tuple[str, ...] = option(
        list_of(TEXT),
        "The names of the machines to work on. If omitted, all of the definition's pools.",
        "A name that the cluster does not have is refused, unless V(forget) is the only action.",
        default=(),
    )


def _run_option(name: str, *description: str) -> dict[str, Option]:
    """One of a run's options, with what it means to one module."""
    return {name: Run.options()[name].described(*description)}


_WRITING = CONNECTION_OPTIONS | Run.options(
    "state", "wait", "wait_until", "timeout", "concurrency", "run_id", "purge_volumes"
)
_MACHINES = _WRITING | Run.options("on_failure", "reuse_volumes", "replace")

OS_CAPO_INSTANCE = _MACHINES | InstanceCall.options() | MachineSpec.options() | Run.options("ignore_quorum")
OS_BASTION = (
    _MACHINES
    | InCluster.options()
    | BASTION_OPTIONS
    | Run.options("stage")
    | _run_option("force", "With C(replace=true), replace the server even if it is up to date.")
)
OS_SERVER_GROUP = (
    _MACHINES
    | PoolCall.options()
    | PoolSpec.options()
    | Run.options("stage", "force", "ignore_quorum")
    | _run_option(
        "replace",
        "Replace the workers that are outdated or in ERROR. Control-plane machines are replaced only through "
        "C(members).",
    )
)
OS_CAPO_CLUSTER = (
    _WRITING | NamedCluster.options() | ClusterSpec.options() | Run.options("prune", "purge_services", "stage")
)
OS_CAPO_ADOPT = (
    CONNECTION_OPTIONS | NamedCluster.options() | AdoptionSpec.options() | Run.options("timeout", "concurrency")
)
OS_CAPO_INFO = CONNECTION_OPTIONS | InfoCall.options()
OS_CAPO_LEASE = (
    CONNECTION_OPTIONS
    | InCluster.options()
    | {"run_id": replace(Run.options()["run_id"].described("Text that is unique to this run."), required=True)}
    | _run_option("timeout", "Seconds to wait for another run.")
    | _run_option(
        "stage", "For the roles. Given as any mapping, the call fails unless the run holds the lease already."
    )
    | _run_option(
        "state",
        "V(present) takes the lease, and waits while another run holds it.",
        "V(absent) releases this run's lease. If the run has none, it waits out and removes a dead run's lease, and "
        "leaves a live one alone.",
    )
)
# Those that are also variables of the roles.
PLAN_VARIABLES = (
    DEFINITION_OPTIONS
    | InstallSpec.options()
    | RolloutSpec.options()
    | _run_option(
        "force",
        "Allow removing control-plane machines.",
        "With C(kubernetes), also allow replacing a lone control-plane machine, restoring over a healthy control "
        "plane, and a backup of one that has lost its quorum.",
    )
    | Run.options("ignore_quorum", "reuse_volumes", "purge_volumes", "prune", "timeout", "concurrency")
)
OS_CAPO_KUBERNETES = CONNECTION_OPTIONS | PLAN_VARIABLES | KubernetesCall.options() | Run.options("run_id", "stage")
OS_CAPO_REHEARSAL = CONNECTION_OPTIONS | PLAN_VARIABLES
OS_CAPO_PLAN = (
    CONNECTION_OPTIONS
    | PLAN_VARIABLES
    | PlanCall.options()
    | _run_option("run_id", "The run that this call belongs to, as in M(capo.infra.os_capo_lease).")
    | _run_option(
        "replace",
        "Plan a roll, which replaces outdated machines, the control plane included. Pools and a bastion that are "
        "marked absent are then left alone.",
    )
    | _run_option(
        "stage",
        "For the roles. Given as any mapping, it says that the run is under way, so C(replace_machines) is not "
        "planned again and conflicts are only warnings.",
    )
)
