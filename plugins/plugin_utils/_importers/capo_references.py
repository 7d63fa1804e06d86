# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""CAPO's ways to point at an OpenStack resource, in every version, as our references."""

from __future__ import annotations

from .definition import Options, Reference, options
from .fields import Field

_TEXT_FILTERS = {
    "id": ("id", "uuid"),
    "name": ("name",),
    "description": ("description",),
    "project_id": ("projectID", "projectId", "tenantId"),
    "cidr": ("cidr",),
    "gateway_ip": ("gatewayIP", "gateway_ip"),
    "ipv6_address_mode": ("ipv6AddressMode",),
    "ipv6_ra_mode": ("ipv6RAMode", "ipv6RaMode"),
}
_TAG_FILTERS = {"tags": "tags", "tags_any": "tagsAny", "not_tags": "notTags", "not_tags_any": "notTagsAny"}


def reference(field: Field) -> Reference | None:
    """Reads a bare name or id, a filter, or either beside a nested `filter`."""
    if not field.is_mapping:
        return field.text()
    found = _filter(field["filter"]) | _filter(field)
    if "id" in found:
        return found["id"]
    return found["name"] if list(found) == ["name"] else found or None


def references(field: Field) -> list[Reference]:
    return [found for item in field.items() if (found := reference(item))]


def _filter(field: Field) -> Options:
    return options(
        **{ours: field.first(*theirs).text() for ours, theirs in _TEXT_FILTERS.items()},
        ip_version=field["ipVersion"].integer() or None,
        **{ours: field[theirs].texts() for ours, theirs in _TAG_FILTERS.items()},
    )
