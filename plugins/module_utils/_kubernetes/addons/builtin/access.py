# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The definition's `access`, as bindings of roles."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from ...._model.snapshot import Record
from ...._spec.access import GrantSpec
from .parts import binding, person


def objects(grants: Iterable[GrantSpec]) -> list[Record]:
    namespaces, bindings = {}, {}
    for grant in grants:
        subject = person("User", grant.user) if grant.user else person("Group", grant.group or "")
        # A binding's role cannot change, so its name holds all that it says.
        name = (
            "capo:access:"
            + hashlib.sha256(f"{subject['kind']} {grant.role}/{subject['name']}".encode()).hexdigest()[:16]
        )
        for namespace in [""] if grant.namespaces is None else grant.namespaces:
            bindings[name, namespace] = binding(name, subject, "ClusterRole", grant.role, namespace)
            if namespace:
                namespaces[namespace] = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
    return [*namespaces.values(), *bindings.values()]
