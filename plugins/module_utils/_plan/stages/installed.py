# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The life cycle of a node in a Kubernetes that we manage: which phases run when, and the lines that they show.

Each phase is one file in _kubernetes/phases.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._model.phases import Phase
from ..._model.resources import CONTROL_PLANE
from ..._model.steps import Change
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.nodes import NodeSettings
from ..._spec.pool import BASTION
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..kubernetes.access import lacking_keys
from ..kubernetes.hosts import HostBatch, in_words, plan_hosts
from ..kubernetes.nodes import Arrival, KubernetesPlan
from ..machine.state import MachineDiff
from ..pool.pool import PoolPlan
from ..pool.roll import Turn
from .addons import AddonWork
from .lifecycle import Lifecycle, WayIn, WayOut
from .security import Security
from .steps import KubernetesStep, Stage, StageStep, some

# After any of these, the cluster's components may have moved or be rolling.
_DISTURBING = {Phase.RENEW, Phase.CONFIGURE, Phase.DRAIN, Phase.UPGRADE_IN_PLACE, Phase.GATE}
_RESTARTING = {Phase.CONFIGURE, Phase.APPLY_POLICIES, Phase.END_ROTATION}  # these do so whatever machines they name


class Installed(Lifecycle):
    checks_the_lease = True

    def __init__(
        self, ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, plan: KubernetesPlan
    ) -> None:
        super().__init__(ctx, definition, planned)
        self._spec, self._plan = spec, plan
        self.hands_over, self.restores = plan.hands_over, plan.restores
        self._is_new = not (ctx.seen.version or ctx.seen.unknown or plan.restores)
        self._has_started = not self._is_new  # by the stages so far
        self.is_unreached = not ctx.seen.version
        self.joins_late = self._is_new and bool(planned.turns)
        self._security = Security(ctx, definition, planned, plan, self._step)
        routed = bool(planned.infrastructure.routed_pods)
        self._addons = AddonWork(ctx, definition, spec, is_new=self._is_new, routed=routed)

    def _step(
        self, title: str, phases: Sequence[Phase], machines: Sequence[str] = (), changes: Sequence[Change] = ()
    ) -> KubernetesStep:
        pools = [pool.name for pool in self.planned.pools]
        return KubernetesStep(title, phases, machines, pools, changes, restore_from=self.ctx.seen.backup.name)

    def arrivals(self) -> Collection[str]:
        return self._plan.arrivals

    # Before any machine changes.

    def preparation(self) -> list[Stage]:
        """No machine can join while the certificates are wrong."""
        renewals, steps = self._plan.renewals, []
        if renewals:
            names = [each.name for each in renewals]
            steps.append(self._step(f"Renew the certificates of {some(names)}", [Phase.RENEW], names, renewals))
        if self._plan.updates.configures:
            steps.append(self._configure("Upload the cluster's settings", "its settings"))
        if len(steps) == 2:  # in one call, since kube-proxy needs both where the API has moved
            title = f"{steps[0].title}, and upload the cluster's settings"
            phases, changes = [Phase.RENEW, Phase.CONFIGURE], [*renewals, *steps[1].changes]
            steps = [replace(steps[0], title=title, phases=phases, changes=changes)]
        batches = plan_hosts(self.ctx, self.definition, self.planned, self._spec, self._plan.hardening.effective)
        return [
            Stage(step.title, [step])
            for step in (*self._backup(), *self._security.first_steps(), *map(self._set_up_hosts, batches), *steps)
        ]

    def _backup(self) -> list[KubernetesStep]:
        """Not again for a run that resumes, whose backups would thin out the one from before."""
        seen, backups, rotation = self.ctx.seen, self.definition.install.backups, self._plan.rotation
        upgrades = self._plan.updates.changes_version and self._spec.version not in {seen.version, *seen.api_versions}
        if not (backups and (upgrades or (rotation and not rotation.rotation.id))):
            return []
        reason = "before the upgrade" if upgrades else "before the rotation"
        change = Change("create", "backup", str(backups.destination), reason)
        return [self._step("Take a backup", [Phase.STORE_BACKUP], changes=[change])]

    def _set_up_hosts(self, batch: HostBatch) -> KubernetesStep:
        names, phase = list(batch.changes), Phase.SET_UP_RUNTIME if batch.restarts else Phase.WRITE_FILES
        after = "; containerd restarts" if batch.restarts else ""
        changes = [Change("update", "node", name, in_words(keys) + after) for name, keys in batch.changes.items()]
        return self._step(f"Change the settings of {some(names)}", [phase], names, changes)

    def _configure(self, title: str, what: str) -> KubernetesStep:
        """Bad settings stop the run here. But what was broken before must not hold up the work that may mend it."""
        change = Change("update", "kubernetes", self.ctx.cluster, what)
        if self.ctx.seen.faults:
            return self._step(title, [Phase.CONFIGURE], changes=[change])
        return self._step(title, [Phase.CONFIGURE, Phase.AWAIT_COMPONENTS], changes=[change])

    def after_building(self) -> list[StageStep]:
        if not (evicted := self._plan.evicted):
            return []
        return [self._step(f"Take {some(evicted)} out of etcd", [Phase.LEAVE], evicted)]

    # A node goes.

    def take_out(self, pool: PoolPlan, names: list[str], *, replaced: bool) -> WayOut:
        way, draining, leaving = WayOut(), [Phase.DRAIN], []
        if pool.role == CONTROL_PLANE and replaced and self.hands_over:
            leaving = [Phase.LEAVE, Phase.BACK_UP]
        elif pool.role == CONTROL_PLANE and replaced and self._plan.updates.changes_version:
            draining, leaving = [Phase.CHECK_QUORUM, Phase.SET_VERSION, Phase.DRAIN], [Phase.LEAVE]
        elif pool.role == CONTROL_PLANE:
            draining, leaving = [Phase.CHECK_QUORUM, Phase.DRAIN], [Phase.LEAVE]
        way.drain.append(self._step(f"Drain {some(names)}", draining, names))
        if leaving:
            backup = Change("create", "backup", str(self.definition.install.archive_path), "with the API stopped")
            changes = [backup] if Phase.BACK_UP in leaving else []
            way.leave.append(self._step(f"Take {some(names)} out of etcd", leaving, names, changes))
        if not replaced:  # a successor's join does that too
            way.forget.append(self._step("Remove the old Node objects", [Phase.FORGET], names))
        return way

    # A node comes.

    def bring_in(self, machines: Sequence[MachineDiff], *, first: bool, hooked: bool) -> WayIn:
        restores = self.restores if first else self.hands_over and machines[0].desired.role == CONTROL_PLANE
        ends_a_start = restores or (first and self._is_new)
        names = [each.name for each in machines]
        phases, changes = [Phase.JOIN], self._joins(machines, first=first, restores=restores)
        if restores:
            phases.insert(0, Phase.RESTORE)
            others = self._other_nodes(names)
            names += others
            changes += [Change("update", "node", name, "its kubelet restarts") for name in others]
        if names and self.definition.install.ssh_authorized_keys:
            phases.append(Phase.AUTHORIZE_KEYS)
        if first:
            changes += self._plan.tidying
        if restores or (first and self.definition.applies_addons):
            phases.append(Phase.APPLY_BUILTINS)
        if first and self.definition.applies_addons:
            changes += self._addons.builtin_changes()
        if first and self.definition.applies_addons and not self._applies_addons_late:
            phases.append(Phase.APPLY_ADDONS)
            changes += self._addons.changes()
        if not (names or changes or self.ctx.seen.unknown):
            return WayIn()

        gate = [Phase.GATE, Phase.AWAIT_COMPONENTS] if ends_a_start else [Phase.GATE]
        title = "Restore Kubernetes" if restores else "Set up Kubernetes"
        if names:
            title += f" on {some(names)}"
        if not hooked:
            return WayIn([self._step(title, phases + gate, names, changes)])
        return WayIn([self._step(title, phases, names, changes)], [self._step("See the nodes work", gate, names)])

    def _other_nodes(self, names: Collection[str]) -> list[str]:
        """After a restore every kubelet has to start afresh, also in the pools that the run otherwise leaves alone."""
        named, running = set(names), (each.slot for each in self.ctx.owned.machines() if each.running)
        return [
            slot.name for slot in running if slot.index is not None and slot.pool != BASTION and slot.name not in named
        ]

    @property
    def _applies_addons_late(self) -> bool:
        """In an upgrade they follow the control plane, since their new versions may need its new APIs."""
        return self._plan.updates.changes_version

    def _joins(self, machines: Sequence[MachineDiff], *, first: bool, restores: bool) -> list[Change]:
        plane = [each for each in machines if each.desired.role == CONTROL_PLANE]
        changes, starter = [], None
        if restores:
            # A blank machine is taken if there is one, so that a survivor is touched last.
            starter = min(plane, key=lambda each: not each.needs_server, default=None)
            changes.append(self._restore(first=first))
        elif plane and not self._has_started:
            starter, self._has_started = plane[0], True
        for machine in machines:
            arrival = self._plan.arrivals.get(machine.name) if first else Arrival.JOINS
            if arrival is Arrival.RESUMES:
                reason = "its kubelet restarts" if restores else "to be put back in service"
                changes.append(Change("update", "node", machine.name, reason))
            elif arrival is Arrival.IS_CHECKED:
                changes.append(Change("update", "node", machine.name, "unproven; to be put through its gate"))
            elif arrival is Arrival.JOINS:
                how = "kubeadm join"
                if machine is starter:
                    how = "from the backup" if restores else "kubeadm init"
                changes.append(self._new_node(machine, how, first=first))
        return changes

    def _restore(self, *, first: bool) -> Change:
        # A handover's backup holds every write, and where no control-plane server is left there is nothing to lose.
        undoes = self.definition.restore and first and any(each.launched for each in self.ctx.owned.control_plane())
        reason = f"restored from {self.ctx.seen.backup.place or self.definition.install.archive_path}"
        if self.definition.restore and first:
            reason += "; keys that were rotated since then are live again"
        return Change("create", "kubernetes", self.ctx.cluster, reason, destroys_data=undoes)

    def _new_node(self, machine: MachineDiff, how: str, *, first: bool) -> Change:
        version = self._plan.updates.joins_at(machine)
        if self._plan.updates.changes_version and not first:
            version = self._spec.version
        elif self.restores:
            version = self.ctx.seen.backup.version or version
        settings = self.definition.node_settings.get(machine.current.slot.pool, NodeSettings())
        words = [how, f"Kubernetes {version}", "control plane" if machine.desired.role == CONTROL_PLANE else "worker"]
        words += [f"label {key}={text}" for key, text in (settings.labels or {}).items()]
        words += [f"taint {each}" for each in settings.taints or ()]
        return Change("create", "node", machine.name, ", ".join(words))

    # A node is upgraded in place.

    def before_control_plane(self) -> list[Stage]:
        stages = []
        for name, tag in self._plan.updates.etcd_steps(self.planned).items():
            change = Change("update", "etcd_member", name, f"etcd {tag}, which it needs before its next minor version")
            step = self._step(f"Raise etcd on {name}", [Phase.RAISE_ETCD], [name], [change])
            stages.append(Stage(step.title, [step]))
        return stages

    def update(self, title: str, batch: Sequence[Turn]) -> list[StageStep]:
        changes = [Change("update", "node", turn.machine.name, f"in place: {turn.why_updated}") for turn in batch]
        return [self._step(title, [Phase.UPGRADE_IN_PLACE], [turn.machine.name for turn in batch], changes)]

    def after_control_plane(self) -> list[Stage]:
        if not self._plan.updates.changes_version:
            return []
        steps = [self._configure("Upgrade CoreDNS and kube-proxy", "CoreDNS and kube-proxy")]
        if self.definition.applies_addons and (self._spec.cloud_controller or self._addons.listed):
            phases = [Phase.APPLY_BUILTINS, Phase.APPLY_ADDONS]
            steps.append(self._step("Upgrade the add-ons", phases, changes=self._addons.changes()))
        return [Stage(step.title, [step]) for step in steps]

    # The end of a run. These waits come last, so that a fault which they find holds up no repair.

    def closing(self, stages: Sequence[Stage]) -> list[Stage]:
        seen, phases, changes, secured = self.ctx.seen, [], [], self._security.last_stages()
        steps = [step for stage in (*stages, *secured) for step in stage.steps if isinstance(step, KubernetesStep)]
        moves_dns = seen.crowded_dns and not seen.crowded_dns.lasting
        unsettled = bool(seen.faults or moves_dns or seen.unknown or seen.stale_nodes)
        for step in steps:
            if Phase.AWAIT_COMPONENTS in step.phases:
                unsettled = False
            elif _RESTARTING.intersection(step.phases) or (step.machines and _DISTURBING.intersection(step.phases)):
                unsettled = True
        if unsettled:
            phases.append(Phase.AWAIT_COMPONENTS)
        if moves_dns and not (steps or self.definition.under_way):
            changes.append(Change("update", "addon", "coredns", "one pod moves to another node"))
        phases += self._addons.last_phases(is_new=self._is_new, changes_version=self._plan.updates.changes_version)
        title = "See that the cluster works" if unsettled else "Finish the add-ons"
        step = self._step(title, phases, [each.name for each in self._plan.renewals], changes)
        return self._keys() + self._protection(stages) + secured + ([Stage(title, [step])] if phases else [])

    def _keys(self) -> list[Stage]:
        if not (names := lacking_keys(self.ctx, self.definition, self.planned)):
            return []
        changes = [Change("update", "server", name, "ssh_authorized_keys") for name in names]
        step = self._step(f"Change the keys of {some(names)}", [Phase.AUTHORIZE_KEYS], names, changes)
        return [Stage(step.title, [step])]

    def _protection(self, stages: Sequence[Stage]) -> list[Stage]:
        """Any call that connects to a machine stores its host key, so this is for those that no call reaches."""
        seen, bastion = self.ctx.seen, self.planned.bastion
        going = {name for stage in stages for name in stage.leaving}
        changes = [Change("update", "server", name, "its host key is stored") for name in seen.unstored_keys]
        for machine in self.ctx.owned.control_plane():
            facts = seen.machines.get(machine.server.id if machine.server else "")
            if facts and facts.unguarded_disks and not self.definition.under_way:
                reason = f"its kubelet waits for {', '.join(facts.unguarded_disks)}"
                changes.append(Change("update", "node", machine.slot.name, reason))
        changes = [each for each in changes if each.name not in going]
        has_a_new_bastion = bastion and (self.planned.replace_bastion or bastion.needs_server) and seen.version
        if not (changes or has_a_new_bastion):
            return []
        title = "Store the host keys, and guard the disks"
        return [Stage(title, [self._step(title, [Phase.PROTECT], changes=changes)])]
