# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Restores a backup on a copy's one machine, and tries the definition's version, settings and add-ons there."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from ..._model.observation import Fault
from ..._model.snapshot import Record
from ..._model.versions import least_containerd
from ..._node import probe, programs, restoring, runtime, service, upgrade
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.problems import Failure
from ..addons.addon import Addon
from ..addons.helm import Release
from ..addons.records import Records
from ..archive import Archive
from ..checks import Checks
from ..client.deadline import Deadline
from ..client.errors import KubeError
from ..cluster import Cluster
from ..control import Control
from ..kubeadm.config import etcd_folder, init_config, joined_with, kubelet_flags, shared_settings
from ..kubeadm.host_files import containerd_wish
from ..kubeadm.trial import try_settings
from ..phases.configure import upload_settings
from ..phases.restore import prepare_for, prove_snapshot, start_from
from ..phases.upgrade import upgrade_options
from ..session import NodeFailure, Session, doing
from .apis import dropped, served, unstable_uses
from .disarming import disarm_snapshot, running_workloads, webhooks_of, with_settings

_FENCE_SECONDS = 120
_LEAST_FENCE_SECONDS = 5  # where nothing shows that the fence has closed
_SECONDS_UNTIL_SERVED = 20  # for a definition that an add-on brings


class Rehearsal:
    def __init__(self, session: Session, archive: Archive) -> None:
        self._session, self._archive, self._machine = session, archive, session.control_plane[0]
        spec, self._old = session.cluster.spec, archive.backup.version
        self._upgrades = spec.version != self._old
        # With no upgrade to come, it is restored just as the real one would be.
        self._before, self._after = with_settings(spec, archive.settings if self._upgrades else ()), with_settings(spec)
        self.checks, self.seconds, self.webhooks = Checks(), dict[str, float](), list[str]()

    def run(self, close_egress: Callable[[], None], urls: Sequence[str], addons: Sequence[Addon]) -> None:
        """`urls` are of what the copy must not reach. It stops where a failure leaves nothing to go on with."""
        session, machine, new = self._session, self._machine, self._after.version
        with self._trying("fetch", f"the machine has the programs and images of {self._old}"):
            config = self._prepare()
        if not self.checks.all_pass:
            return
        build = None
        if self._upgrades:
            with self._trying("settings", f"the programs of {new} take the definition's settings"):
                build = self._fetch_the_new()
        may_upgrade = self._upgrades and self.checks.all_pass
        config = self._prepare() if self._upgrades else config
        self._fence(close_egress, urls)
        with self._trying("restore", f"the backup of {self._archive.backup.created} serves") as faults:
            control = self._restore(config)
        if faults:
            return
        with doing(machine, "reading the copy"):
            self.webhooks = webhooks_of(control)
            uses = control.patiently(partial(unstable_uses, control)) if may_upgrade else []
        if may_upgrade:
            with self._trying("upgrade", f"the control plane runs {new}") as faults:
                control = self._upgrade(build)
            if not faults:
                with self._trying("apis", f"no object uses an API that {new} drops") as found:
                    found += dropped(uses, control.patiently(partial(served, control)))
        if not faults and may_upgrade == self._upgrades:
            with self._trying("add-ons", f"Kubernetes {new} takes their objects") as found, TemporaryDirectory() as own:
                # Helm needs a kubeconfig. The real cluster would take the copy's too, so that must not stay.
                found += self._apply(control, addons, f"{own}/kubeconfig")
        with self._trying("workloads", "none ran on the copy") as found:
            found += running_workloads(control, machine)
        session.log("the rehearsal is over")

    @contextmanager
    def _trying(self, name: str, claim: str) -> Iterator[list[Fault]]:
        faults, start = list[Fault](), time.monotonic()
        try:
            with doing(self._machine, f"the check {name}"):
                yield faults
        except NodeFailure as failure:
            faults.append(Fault("The machine", str(failure)))
        self.checks.add(name, claim, faults)
        self.seconds[name] = round(time.monotonic() - start, 1)

    def _use(self, spec: KubernetesSpec) -> Cluster:
        self._session.cluster = replace(self._session.cluster, spec=spec)
        return self._session.cluster

    def _prepare(self) -> str:
        self._use(self._before)
        return prepare_for(self._session, self._machine, self._archive)

    def _source(self) -> Record:
        return {"version": self._after.version, "download_url": self._after.download_url}

    def _fetch(self) -> Record:
        """Returns the node's JoinConfiguration. A second call finds all on the machine."""
        machine, cluster = self._machine, self._use(self._after)
        given = {"config": init_config(cluster, machine, cluster.spec.version), "programs": machine.programs}
        what = f"fetching Kubernetes {cluster.spec.version}"
        return joined_with(cluster, machine, self._session.run(machine, what, upgrade.fetch, **given, **self._source()))

    def _fetch_the_new(self) -> str | None:
        """Returns the build of containerd that it needs."""
        session, machine, joined = self._session, self._machine, self._fetch()
        cluster, version = session.cluster, self._after.version
        kubelet = json.dumps(shared_settings(cluster, "KubeletConfiguration"), default=str)
        try_settings(session, machine, version, kubelet, kubelet_flags(joined))
        wish = containerd_wish(cluster, least_containerd(version), undoing=False)
        return session.run(machine, "fetching containerd", runtime.fetch_containerd, wish=wish)

    def _fence(self, close_egress: Callable[[], None], urls: Sequence[str]) -> None:
        """What the machine reached before has to stop answering, since a cloud applies a rule in its own time."""
        session, machine, spec = self._session, self._machine, self._after
        if self._upgrades:  # the old one has taken its place again
            session.run(machine, "keeping the new kubeadm", programs.keep_program, program="kubeadm", **self._source())
        urls = [*urls, spec.download_url, f"https://{spec.image_repository}", *([spec.proxy.url] if spec.proxy else [])]
        places = [[each.hostname, each.port or (443 if each.scheme == "https" else 80)] for each in map(urlsplit, urls)]
        reached = session.run(machine, "trying its ways out", probe.answering, places=places)
        close_egress()
        time.sleep(0 if reached else _LEAST_FENCE_SECONDS)
        for _attempt in Deadline(_FENCE_SECONDS, longest_pause=1).attempts():
            if not (still := session.run(machine, "trying the fence", probe.answering, places=reached)):
                tried = ", ".join(f"{host}:{port}" for host, port in reached)
                return self.checks.add(
                    "fence", "it has no rule for egress" + (f", and no longer reaches {tried}" if tried else ""), []
                )
        raise Failure(f"The copy still reaches {still[0][0]} with no rule for egress, so it was not given the backup.")

    def _restore(self, config: str) -> Control:
        session, machine = self._session, self._machine
        prove_snapshot(session, machine, self._archive)
        disarm_snapshot(session, machine)
        control = start_from(session, machine, [machine], self._archive, config)
        session.run(machine, "ending the restore", restoring.finish, life=session.cluster.life)
        return control

    def _upgrade(self, build: str | None) -> Control:
        """As a roll does it, less the drain and the gate."""
        session, machine, cluster = self._session, self._machine, self._use(self._after)
        control, version = Control(cluster, machine, session.connect(machine).remote), cluster.spec.version
        upload_settings(session, control, self._old)
        joined = self._fetch()
        joined["nodeRegistration"]["ignorePreflightErrors"].append("ControlPlaneNodesReady")  # no pod network runs
        if session.run(machine, "choosing its containerd", runtime.use_containerd, build=build):
            session.run(machine, "waiting for its API", service.await_api, server=cluster.api_of(machine))
        work: Record = {
            "arguments": ["apply", f"v{version}", "--yes", *upgrade_options(joined)],
            "flags": kubelet_flags(joined),
        }
        work |= {"etcd_folder": etcd_folder(cluster), "server": cluster.api_of(machine), "settings": {}}
        session.run(
            machine, "kubeadm upgrade apply", upgrade.update, programs=machine.programs, **work, **self._source()
        )
        return control

    def _apply(self, control: Control, addons: Sequence[Addon], kubeconfig: str) -> Iterator[Fault]:
        """Each anew, whether it has changed or not. No pod runs, so no chart's hook could end."""
        install = replace(control.cluster.install, node_timeout=_SECONDS_UNTIL_SERVED, kubeconfig_dest=kubeconfig)
        control = Control(replace(control.cluster, install=install), control.machine, control.remote)
        records = Records(control)
        for addon in addons:
            self._session.log(f"applying the add-on {addon.name}")
            anew = replace(addon, digest="rehearsal", with_hooks=False) if isinstance(addon, Release) else addon
            try:
                anew.apply(self._session, control, records)
            except KubeError as error:
                if "conversion webhook" not in str(error):
                    yield Fault(f"The add-on {addon.name}", f"is refused: {error}")
                else:
                    self._session.warn(f"The add-on {addon.name} was not tried whole, since it needs its own pods.")
