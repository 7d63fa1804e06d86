# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The files that a control-plane node has at each step of a rotation."""

from __future__ import annotations

from collections.abc import Mapping

from .._model.rotation import RotationStep
from .._node.authority import AUTHORITY_NAMES, certificates_in
from .._node.control_plane import PKI
from .._node.policies import SIGNER


def files_at(step: RotationStep, old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """By path. `new` has what is rotated, by its name in the folder of certificates, and `old` what that replaces."""
    files = {}
    for name in (each for each in AUTHORITY_NAMES if f"{each}.crt" in new):
        before, after = old[f"{name}.crt"], new[f"{name}.crt"]
        bundles = {RotationStep.MOVE: after + before, RotationStep.DROP: after}
        files[f"{PKI}/{name}.crt"] = bundles.get(step, f"{before.strip()}\n{after}")
        files[f"{PKI}/{name}.key"] = (new if step in bundles else old)[f"{name}.key"]
    if "ca.crt" in new:
        files[SIGNER] = certificates_in(files[f"{PKI}/ca.crt"])[0]
    if "sa.key" in new:
        files[f"{PKI}/sa.pub"] = new["sa.pub"] + ("" if step is RotationStep.DROP else old["sa.pub"])
        files[f"{PKI}/sa.key"] = (old if step is RotationStep.TRUST else new)["sa.key"]
    return files
