# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The way in: a file's text to the cluster role's variables, whichever tool it was written for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from . import capo, exports, gardener, kops
from .definition import Definition, Options
from .errors import ManifestError, Unfilled
from .manifest import Manifest
from .objects import CONTROL_PLANE, CORE, GARDENER, INFRASTRUCTURE, KOPS, may_be_converted
from .placeholders import FilledFile
from .validation import validated


@dataclass(frozen=True)
class Family:
    title: str
    groups: tuple[str, ...]
    read: Callable[[Manifest], Definition]


@dataclass(frozen=True)
class Conversion:
    title: str
    variables: Options
    warnings: list[str]


_FAMILIES = {
    "capo": Family("Cluster API", (CORE, INFRASTRUCTURE, CONTROL_PLANE), capo.read),
    "gardener": Family("Gardener", (GARDENER,), gardener.read),
    "kops": Family("kOps", (KOPS,), kops.read),
}


def convert(source: object, variables: object = None, family: str | None = None) -> Conversion:
    """Convert the file as the given family, or as the only one that it holds."""
    file = FilledFile(source, variables)
    try:
        manifest = Manifest(file.documents)
        chosen = _choose(manifest, family)
        result = validated(chosen.read(manifest))
    except Unfilled as error:
        problem = file.why_unfilled(error.index) or str(error)
    except ManifestError as error:
        problem = str(error)
    else:
        return Conversion(chosen.title, result, list(map(file.unmask, manifest.warnings())))
    raise ManifestError(file.unmask(problem))


def _choose(manifest: Manifest, family: str | None) -> Family:
    groups = {each.group for each in manifest.resources if may_be_converted(each.group, each.kind)}
    found = [name for name, each in _FAMILIES.items() if groups.intersection(each.groups)]
    if not found:
        exports.refuse_cluster_class(manifest)
        exports.refuse_shoot(manifest)
        kinds = ", ".join(sorted({each.kind for each in manifest.resources})[:10])
        raise ManifestError("the file holds no Cluster API, Gardener or kOps objects" + (kinds and f", only {kinds}"))
    titles = " and ".join(_FAMILIES[name].title for name in found)
    if family is None and len(found) > 1:
        raise ManifestError(f"the file mixes {titles} objects: convert one cluster at a time")
    if family is not None and family not in found:
        raise ManifestError(f"the file holds {titles} objects: use capo.infra.from_{found[0]}")
    return _FAMILIES[family or found[0]]
