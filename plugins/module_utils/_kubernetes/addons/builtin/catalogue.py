# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which built-in add-ons a cluster gets, from its definition and from what it has already."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...._model.builtins import ACCESS, CLOUD_CONFIG, CLOUD_CONTROLLER, METRICS, NETWORK_POLICY, STORAGE
from ...._model.cloud_access import CloudFacts, Credential
from ...._model.marks import digest
from ...._model.snapshot import Record
from ...._model.versions import oldest
from ...control import Control
from ...kubeadm.recorded_settings import control_plane_versions
from ...session import Session
from ..addon import Addon
from ..manifests import Absent, Manifests
from ..objects import MANAGER, Ref, read_live
from ..records import Records
from . import access, metrics, network_policy, openstack
from .cloud_config import SECRET, credential_in, is_anothers, secret_for, setting_in, standing_secret, text_for_nodes
from .parts import CONTROL_PLANE, LABEL

_ENFORCERS = "kube-network-policies|kube-router|calico/node|cilium/cilium|antrea"
_YET_TO_BE_MADE = Credential("", "")
_COLUMNS = "{.kind} {.metadata.namespace} {.metadata.name} {.spec.template.spec.volumes[*].secret.secretName} {..image}"


@dataclass(frozen=True, kw_only=True)
class _Off(Absent):
    """Turned off by the user, which its record remembers."""

    def is_current(self, control: Control, records: Records) -> bool:
        return records.of(self.name).declined and super().is_current(control, records)

    def apply(self, session: Session, control: Control, records: Records) -> None:
        records.write(self.name, replace(records.of(self.name), borrowed=frozenset(), declined=True))


@dataclass(frozen=True, kw_only=True)
class _CloudConfig(Manifests):
    readers: Sequence[Ref] = ()  # the workloads of others, which read it only as they start

    def apply(self, session: Session, control: Control, records: Records) -> None:
        has_changed = (standing_secret(control) or {}).get("data") != self.items[0]["data"]
        super().apply(session, control, records)
        for reader in self.readers if has_changed else ():
            control.kubectl("rollout", "restart", f"--namespace={reader.namespace}", f"{reader.kind}/{reader.name}")


class Catalogue:
    """`listed` are the user's add-ons. What one of them brings, or what stands and is another's, is left alone."""

    def __init__(self, session: Session, control: Control, records: Records, listed: Sequence[Addon]) -> None:
        self._session, self._control, self._records, self._listed = session, control, records, listed
        self._cluster, self._spec = session.cluster, session.cluster.spec

    def addons(self, credential: Credential | None = None) -> list[Addon]:
        """`credential` is for where the cluster needs a new one."""
        return [*self._of_the_cloud(credential), *self._network_policy(), *self._metrics(), *self._access()]

    def _entry(self, name: str, items: list[Record]) -> Addon:
        """With a field manager of its own, it takes nothing from an add-on that has the same namespace."""
        return Manifests(name=name, items=items, manager=f"{MANAGER}/{name}")

    def _is_on(self, name: str, given: bool | None, *, otherwise: bool | None = None) -> bool:
        if given is not None:
            return given
        if (record := self._records.of(name)).declined or record.is_installed:
            return not record.declined
        return self._cluster.hardening.from_the_start if otherwise is None else otherwise

    def _without(self, name: str, given: bool | None = None) -> Addon:
        return _Off(name=name) if given is False else Absent(name=name)

    def _is_listed(self, chart: str, manifest: str) -> bool:
        return any(each.brings(chart, manifest) for each in self._listed)

    def _is_anothers(self, ref: Ref) -> bool:
        live = read_live(self._control, [ref]).get(ref)
        return bool(live) and LABEL not in (live or {})["metadata"].get("labels", {})

    @cached_property
    def _others_workloads(self) -> dict[Ref, list[str]]:
        """Each with the Secrets that it mounts, and its images."""
        request = ("get", "daemonsets,deployments", "--all-namespaces", f"--selector=!{LABEL}")
        table = self._control.kubectl(*request, f'--output=jsonpath={{range .items[*]}}{_COLUMNS}{{"\\n"}}{{end}}')
        return {Ref("apps/v1", *words[:3]): words[3:] for words in map(str.split, table.splitlines())}

    def _runs(self, image: str) -> bool:
        return any(re.search(f"({image})[^ ]*[:@]", " ".join(words)) for words in self._others_workloads.values())

    # Policies, metrics and access.

    def _network_policy(self) -> Iterator[Addon]:
        is_on = self._cluster.routed and self._is_on(NETWORK_POLICY, self._spec.network_policy)
        if is_on and not self._has_another_enforcer():
            yield self._entry(NETWORK_POLICY, network_policy.objects(self._spec.image_repository))
        else:
            yield self._without(NETWORK_POLICY, self._spec.network_policy)

    def _has_another_enforcer(self) -> bool:
        return self._is_listed("kube-network-policies", f"image.*({_ENFORCERS})") or self._runs(_ENFORCERS)

    def ignored_policies(self) -> list[str]:
        if not self._cluster.routed or self._is_on(NETWORK_POLICY, self._spec.network_policy):
            return []
        items = self._control.get("/apis/networking.k8s.io/v1/networkpolicies?limit=20")["items"]
        names = ["{namespace}/{name}".format(**each["metadata"]) for each in items]
        return names if names and not self._has_another_enforcer() else []

    def _metrics(self) -> Iterator[Addon]:
        if self._is_on(METRICS, self._spec.metrics) and not self._has_other_metrics():
            yield self._entry(METRICS, metrics.objects(self._spec.image_repository))
        else:
            yield self._without(METRICS, self._spec.metrics)

    def _has_other_metrics(self) -> bool:
        api = Ref("apiregistration.k8s.io/v1", "APIService", "", metrics.API_SERVICE)
        return self._is_listed("metrics-server", re.escape(metrics.API_SERVICE)) or self._is_anothers(api)

    def undecided(self) -> list[str]:
        """The keys that a cluster of an earlier release has yet to be given."""
        if self._cluster.hardening.from_the_start:
            return []
        keys = []
        if self._cluster.routed and self._spec.network_policy is None and NETWORK_POLICY not in self._records.by_name:
            keys += [] if self._has_another_enforcer() else ["network_policy"]
        if self._spec.metrics is None and METRICS not in self._records.by_name and not self._has_other_metrics():
            keys.append("metrics")
        return keys

    def _access(self) -> Iterator[Addon]:
        if self._spec.access is not None:
            yield self._entry(ACCESS, access.objects(self._spec.access))

    # The cloud controller and Cinder CSI.

    @cached_property
    def _secret(self) -> Record | None:
        return standing_secret(self._control)

    @cached_property
    def credential(self) -> Credential | None:
        """The user's, or the cluster's own if that still works."""
        if given := self._spec.cloud_controller and self._spec.cloud_controller.application_credential:
            return Credential(given.id, given.secret)
        held = credential_in(self._secret)
        return held if held and self._session.callbacks.cloud.accepts(held) else None

    @property
    def needs_credential(self) -> bool:
        return bool(self._spec.cloud_controller) and not (is_anothers(self._secret) or self.credential)

    def _of_the_cloud(self, new: Credential | None) -> Iterator[Addon]:
        if not (spec := self._spec.cloud_controller):
            if "cloud_controller" in self._spec.given:
                yield from map(self._without, (STORAGE, CLOUD_CONTROLLER, CLOUD_CONFIG))
            return
        cloud, config, secret = self._session.callbacks.cloud.facts(), spec.config or {}, self._secret or {}
        if cloud.provider is None:  # an outage must not turn the balancers off
            cloud = replace(cloud, provider=setting_in(self._secret, "lb-provider"))
        if not is_anothers(self._secret):
            secret = secret_for(self._cluster, cloud, new or self.credential or _YET_TO_BE_MADE, config)
            readers = [
                ref
                for ref, words in self._others_workloads.items()
                if SECRET in words and ref.namespace == "kube-system"
            ]
            yield _CloudConfig(name=CLOUD_CONFIG, items=[secret], readers=readers)
        nodes = self._control.nodes()
        version = oldest(control_plane_versions(self._cluster, nodes) or [self._spec.version])
        plane = [each for each in self._cluster.machines if each.is_control_plane]
        taints = sorted({taint.key for each in plane for taint in each.taints} - {CONTROL_PLANE})
        setting = openstack.Setting(
            self._cluster.name, version, self._spec.image_repository, digest(secret.get("data")), taints
        )
        if self._is_listed(openstack.CONTROLLER, f"image.*{openstack.CONTROLLER}") or self._runs(openstack.CONTROLLER):
            yield self._without(CLOUD_CONTROLLER)
        else:
            yield self._entry(CLOUD_CONTROLLER, openstack.controller_objects(setting))
        yield self._storage(setting, cloud, text_for_nodes(cloud, config), spec.storage)

    def _storage(self, setting: openstack.Setting, cloud: CloudFacts, of_nodes: str, given: bool | None) -> Addon:
        if not (cloud.has_cinder and self._is_on(STORAGE, given, otherwise=not self._cluster.was_adopted)):
            return self._without(STORAGE, given)
        driver = Ref("storage.k8s.io/v1", "CSIDriver", "", openstack.DRIVER)
        if self._is_listed("cinder-csi", "image.*cinder-csi-plugin") or self._is_anothers(driver):
            return self._without(STORAGE)
        classes = [each["metadata"] for each in self._control.get("/apis/storage.k8s.io/v1/storageclasses")["items"]]
        others = {each["name"]: each for each in classes if LABEL not in each.get("labels", {})}
        has_a_default = any(each.get("annotations", {}).get(openstack.IS_DEFAULT) == "true" for each in others.values())
        is_default = not (has_a_default or self._is_listed("storage-class", r"is-default-class\W+true"))
        items = openstack.storage_objects(setting, of_nodes, by_zone=cloud.zones_agree, is_default=is_default)
        is_taken = openstack.STORAGE_CLASS in others
        return self._entry(STORAGE, [each for each in items if not (is_taken and each["kind"] == "StorageClass")])
