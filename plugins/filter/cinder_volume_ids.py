# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cinder_volume_ids filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: cinder_volume_ids
short_description: List the Cinder volumes behind Kubernetes PersistentVolumes
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads C(cinder.volumeID) of in-tree volumes, and C(csi.volumeHandle) of the driver C(cinder.csi.openstack.org).
  - Volumes of any other kind are passed over.
options:
  _input:
    description: A PersistentVolume or its C(spec), a list of either, or the C(List) that C(kubectl get pv) prints.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Show the Cinder volumes that Kubernetes uses
  ansible.builtin.debug:
    msg: "{{ specs | capo.infra.cinder_volume_ids }}"
  vars:
    specs:
      - cinder: {volumeID: 0b6c1f0e-3a57-4d0c-8f29-6f1f5f7f2a11}
      - csi: {driver: cinder.csi.openstack.org, volumeHandle: 9e2d4c7a-55b1-4b8e-a0d3-2c8e7b6a4f22}
      - nfs: {server: files, path: /export}
"""

RETURN = r"""
_value:
  description: Volume ids in the order of the input, each once.
  type: list
  elements: str
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

_CSI_DRIVER = "cinder.csi.openstack.org"


def cinder_volume_ids(volumes: object) -> list[str]:
    return list(dict.fromkeys(str(found) for found in _ids(volumes) if found))


def _ids(given: object) -> Iterator[object]:
    if isinstance(given, Mapping):
        if "items" in given:
            yield from _ids(given["items"])
            return
        spec = _section(given, "spec") or given
        yield _section(spec, "cinder").get("volumeID")
        if _section(spec, "csi").get("driver") == _CSI_DRIVER:
            yield spec["csi"].get("volumeHandle")
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes):
        for item in given:
            yield from _ids(item)
    elif given is not None:
        raise AnsibleFilterError("expected PersistentVolumes or their specs; parse text with from_yaml first")


def _section(holder: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = holder.get(key) or {}
    if not isinstance(section, Mapping):
        raise AnsibleFilterError(f"{key} of a PersistentVolume must be a mapping")
    return section


class FilterModule:
    def filters(self) -> dict[str, Callable[[object], list[str]]]:
        return {"cinder_volume_ids": cinder_volume_ids}
