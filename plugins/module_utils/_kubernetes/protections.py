# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What `verify` tries of a cluster's hardening, and of the Sovereign Cloud Stack's standards."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from .._model.hardening import ADMISSION, PRIVILEGED
from .._model.observation import Fault, Observation
from .._model.snapshot import Record
from .._model.versions import support_note
from .._node import benchmark
from .benchmark import hold_against_cis
from .checks import Checks
from .client.errors import KubeError
from .client.objects import Node
from .cluster import Machine
from .components import SYSTEM
from .control import Control
from .kubeadm.config import etcd_folder, extra_flags, shared_settings
from .probes import LABEL
from .session import Session, doing, on_each

_PLACES = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


def try_the_protections(
    session: Session, control: Control, checks: Checks, seen: Observation, machines: Sequence[Machine]
) -> None:
    cluster, hardening = session.cluster, session.cluster.hardening
    session.log("checking the hardening")
    found = dict(
        zip((each.name for each in machines), on_each(machines, partial(_findings, session, control)), strict=True)
    )
    open_ones = [
        Fault(name, "lets pods reach the metadata service")
        for name, each in found.items()
        if not each["blocks_metadata"]
    ]
    checks.hold_against(
        "metadata", "each node has the rule that keeps pods from it", open_ones, claimed=bool(hardening.block_metadata)
    )
    with doing(control.machine, "checking the hardening"):
        is_strict = hardening.pod_security not in (None, PRIVILEGED) and ADMISSION in cluster.spec.policy_files(
            hardening
        )
        checks.hold_against(
            "pod-security", "a privileged pod is refused (SCS-0217)", _admits_any_pod(control), claimed=is_strict
        )
        hold_against_cis(checks, cluster, found, _stored_secret(control))
        ended = seen.version and support_note(seen.version, seen.time.date())
        checks.hold_against(
            "SCS-0210", "the release is in support", [Fault("Note:", ended)] if ended else [], claimed=False
        )
        checks.hold_against(
            "SCS-0214",
            "the control plane has several nodes, and each node its zone and region",
            _spread(control),
            claimed=False,
        )


def _findings(session: Session, control: Control, machine: Machine) -> Record:
    folder = etcd_folder(session.cluster) if machine.is_control_plane else None
    with doing(machine, "reading its settings"):
        found = session.connect(machine).remote.ask(benchmark.findings, etcd_folder=folder)
        settings = control.patiently(partial(control.get, f"/api/v1/nodes/{machine.node_name}/proxy/configz"))
    return found | {"kubelet": settings["kubeletconfig"]}


def _admits_any_pod(control: Control) -> list[Fault]:
    """In a namespace that every cluster has, and that nobody labels. Nothing is made."""
    container = {"name": "probe", "image": "none", "securityContext": {"privileged": True}}
    pod = {"metadata": {"name": "capo-probe"}, "spec": {"containers": [container]}}
    try:
        control.request("create", "/api/v1/namespaces/kube-node-lease/pods?dryRun=All", body=pod)
    except KubeError as error:
        return [] if re.search("(?i)forbidden|denied", str(error)) else [Fault("The API", f"gives no answer ({error})")]
    return [Fault("The API", "admits a privileged pod")]


def _stored_secret(control: Control) -> str | None:
    path, name = f"/api/v1/namespaces/{SYSTEM}/secrets", f"capo-probe-{secrets.token_hex(5)}"
    try:
        control.request("create", path, body={"metadata": {"name": name, "labels": {LABEL: "verify"}}})
        prefix = extra_flags(shared_settings(control.cluster), "kube-apiserver").get("etcd-prefix", "/registry")
        return control.etcd.value_of(f"/{prefix.strip('/')}/secrets/{SYSTEM}/{name}")[:32].decode(errors="replace")
    except KubeError:  # other checks name an API or an etcd that takes no write
        return None
    finally:
        with suppress(KubeError):
            control.request("delete", f"{path}?labelSelector={LABEL}")


def _spread(control: Control) -> list[Fault]:
    nodes = list(map(Node.parse, control.nodes()))
    faults = [Fault(node.name, f"lacks the label {key}") for node in nodes for key in _PLACES if key not in node.labels]
    is_alone = sum(each.is_control_plane for each in control.cluster.machines) < 2
    return [Fault("The control plane", "has one node"), *faults] if is_alone else faults
