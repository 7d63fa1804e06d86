# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Turns a pass's work on the machines of one pool into stages. They call the same modules as those of any run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..._model.care import Care, Notes, Remedy
from ..._model.gates import HOOK
from ..._model.health import State
from ..._model.marks import Note
from ..._model.phases import Phase
from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._model.steps import Change
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.pool import PoolSpec
from ..._spec.problems import Problems
from ..._spec.stage import StageScope
from ..common.capacity import check_capacity
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..common.lookup import Lookup
from ..definition import Definition, DefinitionPlan, pool_subject
from ..kubernetes.checks import check_kubernetes
from ..kubernetes.settings import check_settings
from ..machine.volumes import is_root
from ..pool.pool import plan_pool
from ..pool.request import RollRequest
from ..pool.slots import members_of
from ..safeguards import check_safeguards
from ..stages.steps import HookStep, KubernetesStep, PoolCall, PoolsStep, ReadStep, Stage, StageStep, some
from .healing import Repair


@dataclass(frozen=True)
class Work:
    pool: PoolSpec
    remedy: Remedy | None  # None: the pool grows by these machines
    machines: Sequence[CurrentMachine]
    reason: str
    image: str | None = None
    zone: str | None = None
    before: Notes = field(default_factory=Notes)
    after: Notes = field(default_factory=Notes)  # once it has succeeded

    @property
    def names(self) -> list[str]:
        return [each.slot.name for each in self.machines]


def problems_with(ctx: Context, definition: Definition, work: Work) -> list[str]:
    """It is planned apart, so that work which is refused holds up nothing else."""
    trial = Context.start(ctx.snapshot, ctx.run, Problems(), ctx.owned.owner, ctx.owned.server_query, with_volumes=True)
    trial.seen = ctx.seen
    plan_work(trial, definition, work)
    check_capacity(trial, lease_held=True)
    return trial.plan.all_problems()


def plan_work(ctx: Context, definition: Definition, work: Work) -> list[Stage]:
    return _Stages(ctx, definition, work).stages()


class _Stages:
    def __init__(self, ctx: Context, definition: Definition, work: Work) -> None:
        self._ctx, self._definition, self._work, self._names = ctx, definition, work, work.names
        self._infra, gates = read_infrastructure(ctx), definition.gates
        self._standing = [each for each in work.machines if each.server and not each.deleted]
        self._is_of_etcd = any(each.note(Note.ROLE) == CONTROL_PLANE for each in work.machines)
        slots = {each.slot.name for each in members_of(ctx, work.pool.name) if each.server or each.ports}
        surplus = frozenset(self._names if work.remedy is Remedy.REMOVE else ())
        self._scope = StageScope(
            machines=frozenset(self._names),
            surplus=surplus,
            gates=gates.defined,
            safeguards=definition.safeguards,
            size=len(slots.union(self._names) - surplus),
            image=work.image,
            zone=work.zone,
        )

    def stages(self) -> list[Stage]:
        work, names = self._work, self._names
        if work.remedy is Remedy.REBOOT:
            return [self._reboot(), self._end()]
        if work.remedy is Remedy.REMOVE:
            steps = [*self._take_out(), self._change_the_pool("Delete"), self._step("Forget", [Phase.FORGET])]
            return [Stage(f"Remove {some(names)} ({work.reason})", steps, self._booted()), self._end()]
        if work.remedy is Remedy.REPLACE:
            verb, steps = "Replace", [*self._take_out(), self._change_the_pool("Replace")]
        else:
            verb, steps = "Resume" if work.remedy else "Add", [self._first([]), self._change_the_pool("Boot")]
        leaving = self._booted() if work.remedy is Remedy.REPLACE else []
        return [Stage(f"{verb} {some(names)} ({work.reason})", steps + self._bring_in(), leaving, names), self._end()]

    def _booted(self) -> list[str]:
        return [each.slot.name for each in self._work.machines if each.may_hold_work]

    def _step(self, verb: str, phases: Sequence[Phase], changes: Sequence[Change] = ()) -> KubernetesStep:
        return KubernetesStep(f"{verb} {some(self._names)}", phases, self._names, [self._work.pool.name], changes)

    def _first(self, phases: Sequence[Phase], verb: str = "Note the try on") -> KubernetesStep:
        return replace(self._step(verb, [Phase.NOTE, *phases]), notes=self._work.before)

    def _end(self) -> Stage:
        title, pools = "See that the cluster works", [self._work.pool.name]
        return Stage(
            title, [KubernetesStep(title, [Phase.NOTE, Phase.AWAIT_COMPONENTS], [], pools, notes=self._work.after)]
        )

    def _reboot(self) -> Stage:
        work = self._work
        verb = "Start" if work.machines[0].status == "SHUTOFF" else "Reboot"
        changes = [Change("update", "server", name, f"{verb.lower()}, since it {work.reason}") for name in self._names]
        steps: list[StageStep] = [replace(self._first([Phase.REBOOT], verb), changes=changes)]
        return Stage(f"{verb} {some(self._names)} ({work.reason})", [*steps, self._step("Probe", [Phase.GATE])])

    def _take_out(self) -> list[StageStep]:
        """A node that is not Ready is not drained: no pod there can stop, and its budget would wait for that."""
        ctx, booted = self._ctx, self._booted()
        is_ready = any((node := ctx.health(each).node) and node.ready for each in self._standing)
        is_idle = all(ctx.health(each).state in (State.WORKING, State.HELD) for each in self._work.machines)
        steps: list[StageStep] = [self._first([Phase.CHECK_QUORUM] if self._is_of_etcd else [])]
        if self._infra.balancers_of(self._work.pool.name):
            scope = replace(self._scope, machines=frozenset(), withdrawn=frozenset(self._names))
            steps.append(PoolsStep(f"Take {some(self._names)} out of the load balancers", [self._call(scope)]))
        if is_ready:
            steps.append(self._step("Drain", [Phase.DRAIN]))
        if booted and self._definition.before_delete:
            steps.append(HookStep("before_delete", booted))
        if not is_idle:
            steps.append(
                self._step("Fence", [*([Phase.LEAVE] if self._is_of_etcd else []), Phase.FENCE, Phase.RELEASE])
            )
        return steps

    def _call(self, scope: StageScope, replaced: Sequence[str] = ()) -> PoolCall:
        return PoolCall(self._work.pool.name, scope, replaced=replaced, options={"remove_machines": None})

    def _change_the_pool(self, verb: str) -> PoolsStep:
        """The call is planned here as the module will plan it, for its lines, its quota and its refusals."""
        ctx, work, scope = self._ctx, self._work, self._scope
        if work.remedy in (Remedy.REPLACE, Remedy.REMOVE):
            scope = replace(scope, may_delete={each.slot.name: each.server.id for each in work.machines if each.server})
        replaced = self._names if work.remedy is Remedy.REPLACE else []
        staged = replace(ctx, run=replace(ctx.run, stage=scope), joins_new_machines=True)
        with ctx.plan.concerning(pool_subject(work.pool.name)):
            pool = plan_pool(staged, self._infra, work.pool, RollRequest(replaced, surge=0))
        planned, definition = DefinitionPlan(self._infra, pools=[pool]), self._definition
        check_kubernetes(ctx, definition, planned)
        check_safeguards(ctx, definition, planned)
        check_settings(ctx, definition, planned, definition.install.kubernetes or KubernetesSpec())
        return PoolsStep(f"{verb} {some(self._names)}", [self._call(scope, replaced)])

    def _bring_in(self) -> list[StageStep]:
        definition, gates, names = self._definition, self._definition.gates, self._names
        phases = [
            Phase.RELEASE,
            Phase.JOIN,
            *([Phase.AUTHORIZE_KEYS] if definition.install.ssh_authorized_keys else []),
        ]
        action, reason = ("update", "to be put in service") if self._work.remedy is Remedy.RESUME else ("create", "")
        changes = [
            Change(action, "node", name, reason or f"kubeadm join, Kubernetes {self._ctx.seen.version}")
            for name in names
        ]
        steps: list[StageStep] = [self._step("Set up Kubernetes on", [*phases, Phase.GATE], changes)]
        if HOOK in gates.checked:
            join = self._step("Set up Kubernetes on", phases, changes)
            steps = [join, ReadStep(), HookStep("after_create", names), self._step("Probe", [Phase.GATE])]
        proof = self._call(replace(self._scope, passed=gates.passable))
        return [*steps, PoolsStep("Note that the gate has passed in the pool", [proof])]


def healing_work(ctx: Context, definition: Definition, repair: Repair) -> Work:
    machine = repair.machine
    pool = next(each for each in definition.pools if each.name == machine.slot.pool)
    care = Care.of(machine).trying(repair.remedy, ctx.seen.time)
    before, after = (Notes(ports={machine.slot.name: each.notes}) for each in (care, care.ended()))
    image = tried_image(ctx, pool, machine) if repair.remedy is not Remedy.REBOOT else None
    return Work(pool, repair.remedy, [machine], repair.reason, image, before=before, after=after)


def tried_image(ctx: Context, pool: PoolSpec, machine: CurrentMachine | None = None) -> str | None:
    """The id of the one that most of the pool's working machines run, unless the template gives one of those."""
    members = [each for each in members_of(ctx, pool.name) if each.proven]
    working = [each for each in members if ctx.health(each).is_working] or [each for each in members if each == machine]
    images = Counter(filter(None, (_image_of(ctx, each) for each in working)))
    quietly = Lookup(ctx.snapshot, lambda where, what: None)
    defined = quietly.one("image", pool.template.image) if pool.template and pool.template.image else None
    return None if not images or (defined and defined["id"] in images) else images.most_common(1)[0][0]


def _image_of(ctx: Context, machine: CurrentMachine) -> str | None:
    if image := machine.servers[0].record.get("image"):
        return image["id"]
    roots = (
        each.record.get("volume_image_metadata") or {} for each in ctx.owned.volumes(machine.slot) if is_root(each)
    )
    return next(roots, {}).get("image_id")
