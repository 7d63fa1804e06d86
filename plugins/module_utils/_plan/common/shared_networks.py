# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Neutron's default policy keeps for a network's owner."""

from __future__ import annotations

from ..._model.snapshot import Record
from .context import Context
from .lookup import shown


def is_foreign(ctx: Context, network: Record) -> bool:
    own = ctx.snapshot.project_id
    return network.get("project_id", own) != own and not ctx.snapshot.is_admin


def check_address_pairs(ctx: Context, where: str, network: Record, way_out: str) -> None:
    """A port that has pairs already shows that this cloud's policy is a wider one."""
    if is_foreign(ctx, network):
        ports = ctx.snapshot.by("port", "network_id").get(network["id"], ())
        if not any(port.get("allowed_address_pairs") for port in ports):
            ctx.plan.refuse(
                where,
                f"needs address pairs, which only the owner of the network {shown(network)} may set. {way_out}. If "
                "your cloud allows more, first give one port of yours on that network a pair by hand",
            )


def warn_of_owners_rights(ctx: Context, where: str, network: Record) -> None:
    """Many clouds allow these, and nothing shows which."""
    if is_foreign(ctx, network):
        ctx.plan.warn(
            f"{where}: most clouds let only the owner of the network {shown(network)} set this. If Neutron answers "
            "403, leave it out or use a network of this project."
        )
