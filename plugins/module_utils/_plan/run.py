# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a whole run from what Kubernetes has shown: the cloud's side, the nodes, and the stages that order both."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .._model.gates import READY
from .common.context import Context
from .definition import Definition, DefinitionPlan, plan_definition
from .kubernetes.access import check_the_way_in
from .kubernetes.checks import check_addons, check_kubernetes
from .kubernetes.control_plane import dead_machines
from .kubernetes.nodes import NodePlanner
from .kubernetes.settings import check_settings
from .safeguards import check_safeguards, with_its_gates_checked
from .stages.installed import Installed
from .stages.lifecycle import External, Lifecycle
from .stages.order import plan_stages
from .stages.steps import Stage


@dataclass(frozen=True)
class RunPlan:
    cloud: DefinitionPlan
    stages: list[Stage]
    lacks: list[str] = field(default_factory=list)  # the hardening that an adopted cluster does without
    alarms: list[str] = field(default_factory=list)  # why a pass of `maintain` fails once it has done what it can


def plan_run(ctx: Context, definition: Definition) -> RunPlan:
    ctx.joins_new_machines = bool(definition.install.kubernetes) or "after_create" in definition.safeguards
    spec = definition.install.kubernetes
    if not spec:
        definition = with_its_gates_checked(ctx, definition)
        planned = plan_definition(ctx, definition)
        check_safeguards(ctx, definition, planned)
        kind = External if READY in definition.gates.defined else Lifecycle
        return RunPlan(planned, plan_stages(ctx, definition, planned, kind(ctx, definition, planned)))

    if ctx.seen.refusal:
        ctx.plan.refuse("", ctx.seen.refusal)
    definition = replace(definition, named=[*definition.named, *dead_machines(ctx, definition)])
    nodes = NodePlanner(ctx, definition, spec)
    planned = plan_definition(ctx, definition, nodes.needs)
    check_kubernetes(ctx, definition, planned)
    check_safeguards(ctx, definition, planned)
    check_settings(ctx, definition, planned, spec)
    check_the_way_in(ctx, definition, planned)
    of_kubernetes = nodes.finish(planned)
    lifecycle = Installed(ctx, definition, planned, spec, of_kubernetes)
    stages = plan_stages(ctx, definition, planned, lifecycle)
    check_addons(ctx, definition, planned, stages)
    return RunPlan(planned, stages, of_kubernetes.hardening.lacks)
