# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A Kubernetes node's provider id, to and from the id of its Nova server."""

from __future__ import annotations

import re

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# The region comes after two slashes (CAPO), after three (Gardener), or not at all.
_PROVIDER_ID = re.compile(rf"(?:openstack://(?:/?[^/]*)/)?({_UUID})", re.IGNORECASE)


def provider_id(style: str, region: str | None, server_id: str) -> str:
    """Spell a server's provider id as CAPO or as Gardener does."""
    if style == "capo":
        return f"openstack:///{server_id}"
    if style == "gardener":
        return f"openstack:///{region or ''}/{server_id}"
    raise ValueError(f"{style!r} is not a provider id style: use capo or gardener")


def server_id(text: str) -> str:
    """Read the server's id from a provider id in any spelling, or from a bare id."""
    match = _PROVIDER_ID.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        raise ValueError(
            f"{text!r} is not an OpenStack provider id: expected openstack:///<id>, "
            "openstack://<region>/<id>, openstack:///<region>/<id> or a server's UUID"
        )
    return match[1].lower()
