# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The server_id filter."""

from __future__ import annotations

DOCUMENTATION = r"""
name: server_id
short_description: Read the id of a Nova server from a Kubernetes provider id
version_added: 0.1.0
author: capo.infra contributors (@capo-infra)
description:
  - Reads C(openstack:///ID) and C(openstack://REGION/ID), as CAPO writes them, and Gardener's C(openstack:///REGION/ID).
  - A bare server id is returned as it is. Anything else is an error.
options:
  _input:
    description: A node's C(spec.providerID).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Show the server behind a node
  ansible.builtin.debug:
    msg: "{{ 'openstack:///RegionOne/7d3f5a52-0c1b-4e7e-9a44-51b6f0c2d9e8' | capo.infra.server_id }}"
"""

RETURN = r"""
_value:
  description: The server's UUID, in lower case.
  type: str
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils import _provider_id


def server_id(provider_id: str) -> str:
    try:
        # str() makes an undefined variable report itself.
        return _provider_id.server_id(str(provider_id))
    except ValueError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[[str], str]]:
        return {"server_id": server_id}
