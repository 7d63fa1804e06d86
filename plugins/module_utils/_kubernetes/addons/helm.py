# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are Helm charts."""

from __future__ import annotations

import base64
import gzip
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..._model.snapshot import Record
from ..._spec.addons import HelmSpec
from ..client.errors import KubeError
from ..client.objects import Json
from ..control import Control
from ..session import Session
from .addon import Addon, until_served
from .charts import helm_for, is_helm_3, keeping_replicas, source_options
from .objects import BY_HAND, Ref, as_list, controllers_of, parse, read_live, was_edited_by_hand
from .records import AddonRecord, Records

_DIGEST = "capo.infra/digest"  # a label on the release, and a stored format: see docs/stored-format.md
_TAKEN_BY_HAND = re.compile(f'conflicts? with "({"|".join(BY_HAND)})')


@dataclass(frozen=True)
class _Standing:
    """What Helm has noted of a release. It keeps each revision as a Secret."""

    digest: str = ""  # empty unless its last try succeeded
    chart: Mapping[str, str] | None = None  # its name and version
    objects: Mapping[Ref, Record] | None = None


def _revisions(name: str, namespace: str, selector: str = "") -> list[str]:
    return ["secrets", f"--namespace={namespace}", f"--selector=owner=helm,name={name}{selector}"]


def _read(control: Control, name: str, namespace: str) -> _Standing:
    labels = control.kubectl(
        "get", *_revisions(name, namespace), '--output=jsonpath={range .items[*]}{.metadata.labels}{"\\n"}{end}'
    )
    if not (revisions := sorted(map(json.loads, labels.splitlines()), key=lambda each: int(each["version"]))):
        return _Standing()
    last = revisions[-1]
    good = next((each for each in reversed(revisions) if each["status"] == "deployed"), last)
    secret = control.get(f"/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.{name}.v{good['version']}")
    release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    items = parse(control, release.get("manifest", ""))
    objects = {Ref.of(each)._replace(namespace=Ref.of(each).namespace or namespace): each for each in items}
    return _Standing(
        last.get(_DIGEST, "") if last["status"] == "deployed" else "", release["chart"]["metadata"], objects
    )


@dataclass(frozen=True, kw_only=True)
class Release(Addon):
    spec: HelmSpec
    digest: str
    with_hooks: bool = True

    def brings(self, chart: str, manifest: str) -> bool:
        return chart in self.spec.chart

    def workloads(self, control: Control) -> list[Json]:
        """Helm notes on each object which release it belongs to."""
        request = ("get", "deployments,statefulsets,daemonsets,jobs,pods", "--all-namespaces", "--output=json")
        listed = json.loads(control.kubectl(*request, "--selector=app.kubernetes.io/managed-by=Helm"))["items"]
        ours = {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.spec.namespace}
        return [each for each in listed if ours.items() <= each["metadata"].get("annotations", {}).items()]

    def leftovers(self, control: Control, records: Records) -> list[Ref]:
        """Data that an earlier removal left may be the release's again."""
        return [each for each in super().leftovers(control, records) if not each.holds_data]

    def is_current(self, control: Control, records: Records) -> bool:
        if records.of(self.name).release != self.spec.namespace or self.leftovers(control, records):
            return False
        if self.unlabelled(control, [self.spec.namespace]):
            return False
        return self._is_in_line(control, _read(control, self.name, self.spec.namespace))

    def _is_in_line(self, control: Control, standing: _Standing) -> bool:
        """Not if someone has deleted one of its objects, or changed a field that it sets."""
        if standing.digest != self.digest:
            return False
        objects = {ref: each for ref, each in (standing.objects or {}).items() if ref.kind not in ("Job", "Pod")}
        live = read_live(control, list(objects))
        if len(live) < len(objects):
            return False
        edited = [
            objects[ref] | {"metadata": objects[ref]["metadata"] | ref.stub()["metadata"]}
            for ref in live
            if was_edited_by_hand(live[ref])
        ]
        request = ("apply", "--server-side", "--dry-run=server", "--field-manager=helm", "--filename=-")
        return not (edited and _TAKEN_BY_HAND.search(control.try_kubectl(*request, text=as_list(edited))[2]))

    def apply(self, session: Session, control: Control, records: Records) -> None:
        namespace = self.spec.namespace
        if records.of(self.name).release != namespace:
            uninstall(self, session, control, records)
        self.prune(session, control, records)  # if it was manifests before, since Helm takes over no object
        records.write(self.name, AddonRecord(records.of(self.name).objects, release=namespace))
        self.label(control, [namespace])
        # A killed run leaves a pending revision, which blocks every later one.
        standing = _read(control, self.name, namespace)
        control.kubectl(
            "delete", *_revisions(self.name, namespace, f",status in (pending-install,pending-upgrade),{_DIGEST}")
        )
        if not self._is_in_line(control, standing):
            self._upgrade(session, control, standing)

    def _upgrade(self, session: Session, control: Control, standing: _Standing) -> None:
        spec, live = self.spec, read_live(control, list(standing.objects or ()))
        if (with_data := [ref.stub() for ref in live if ref.holds_data]) and not self.purge:
            keeping = (
                "annotate",
                "--overwrite",
                "--field-manager=capo.infra",
                "--filename=-",
                "helm.sh/resource-policy=keep",
            )
            control.kubectl(*keeping, body=json.loads(as_list(with_data)))
        scaled = {
            ref: each
            for ref, each in live.items()
            if any(one.get("subresource") == "scale" for one in controllers_of(each))
        }
        replicas = {f"{ref.kind}/{ref.name}": each["spec"].get("replicas", 0) for ref, each in scaled.items()}
        flags = [
            "--install",
            "--create-namespace",
            "--reset-values",
            "--cleanup-on-fail",
            f"--labels={_DIGEST}={self.digest}",
        ]
        if not self.with_hooks:
            flags.append("--no-hooks")
        is_the_same_chart = standing.chart and standing.chart["name"] == spec.chart.rpartition("/")[2]
        if version := spec.version or (standing.chart["version"] if standing.chart and is_the_same_chart else None):
            flags.append(f"--version={version}")
        with helm_for(session, control, spec.namespace) as (helm, folder):
            if not is_helm_3():
                flags += ["--server-side=true", "--force-conflicts"]
            options, chart = source_options(spec, folder)
            command = [
                "upgrade",
                *flags,
                *options,
                *keeping_replicas(replicas, folder),
                "--values=-",
                "--",
                self.name,
                chart,
            ]
            values = json.dumps(spec.values or {}, default=str)
            status, errors = until_served(control.cluster, lambda: helm(*command, text=values))
        if status:
            raise KubeError(f"Helm ended with status {status}: {errors}")


def uninstall(addon: Addon, session: Session, control: Control, records: Records) -> None:
    """The release that its record names, if any. Helm would delete data too, so such a release's objects are pruned."""
    record = records.of(addon.name)
    if not (namespace := record.release):
        return
    objects = _read(control, addon.name, namespace).objects
    if objects is not None and (addon.purge or not any(each.holds_data for each in objects)):
        with helm_for(session, control, namespace) as (helm, _folder):
            status, errors = helm("uninstall", "--", addon.name)
        if status:
            raise KubeError(f"Helm ended with status {status}: {errors}")
    # Helm also leaves those that the chart or we have marked to be kept.
    left = {ref for ref, each in (objects or {}).items() if ref.holds_data or not _is_kept(each)}
    records.write(addon.name, replace(record, objects=record.objects | left))
    control.kubectl("delete", *_revisions(addon.name, namespace))
    records.write(addon.name, replace(records.of(addon.name), release=""))
    session.record("delete", "addon", addon.name, "its Helm release")


def _is_kept(item: Json) -> bool:
    return (item["metadata"].get("annotations") or {}).get("helm.sh/resource-policy") == "keep"
