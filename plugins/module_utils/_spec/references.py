# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""References to things that exist in the cloud: a name, an id, or a filter."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .fields import Fields, to_address, to_choice, to_cidr, to_flag, to_text
from .options import Type

_TAG_TESTS: dict[str, Callable[[set[str], set[str]], bool]] = {
    "tags": lambda asked, held: asked <= held,
    "tags_any": lambda asked, held: bool(asked & held),
    "not_tags": lambda asked, held: not asked <= held,
    "not_tags_any": lambda asked, held: not asked & held,
}
_TEXT_FILTERS = ("name", "id", "project_id", "description", "ipv6_address_mode", "ipv6_ra_mode")
FILTERS = ("name", "id", *_TAG_TESTS, "project_id", "description")
SUBNET_FILTERS = (*FILTERS, "cidr", "ip_version", "gateway_ip", "ipv6_address_mode", "ipv6_ra_mode")
IMAGE_FILTERS = (*FILTERS, "newest")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Ref:
    """Either `text`, which is a name or an id, or `filters`, which must all hold."""

    where: str = field(compare=False)
    text: str | None = None
    filters: tuple[tuple[str, Any], ...] = ()
    newest: bool = False

    def __str__(self) -> str:
        if self.text:
            return repr(self.text)
        shown = ((key, f"[{', '.join(value)}]" if key in _TAG_TESTS else value) for key, value in self.filters)
        return "{" + ", ".join(f"{key}: {value}" for key, value in shown) + "}"

    @property
    def id(self) -> str | None:
        """The id, where the reference plainly is one."""
        return self.text if self.text and _UUID.fullmatch(self.text) else dict(self.filters).get("id")

    @property
    def name(self) -> str | None:
        return self.text or dict(self.filters).get("name")

    @property
    def canonical(self) -> Any:
        return self.text or dict(self.filters)

    def matches(self, record: Mapping[str, Any]) -> bool:
        if self.text:
            return self.text in (record.get("id"), record.get("name"))
        return all(_holds(key, value, record) for key, value in self.filters)


def _holds(key: str, value: Any, record: Mapping[str, Any]) -> bool:
    if key in _TAG_TESTS:
        return _TAG_TESTS[key](set(value), set(record.get("tags") or ()))
    return bool(record.get(key) == value)


def reference(known: tuple[str, ...] = FILTERS) -> Type:
    return Type("raw", lambda fields, key: _to_ref(fields, fields.at(key), fields.raw[key], known))


def references(known: tuple[str, ...] = FILTERS) -> Type:
    def read(fields: Fields, key: str) -> tuple[Ref, ...]:
        refs = (_to_ref(fields, where, item, known) for where, item in fields.items(key, split=True))
        return tuple(dict.fromkeys(ref for ref in refs if ref))

    return Type("list", read, "raw")


def _to_ref(parent: Fields, where: str, raw: Any, known: tuple[str, ...]) -> Ref | None:
    if not isinstance(raw, Mapping):
        text = Fields({where: raw}, "", None, parent.problems).value(where, to_text)
        return Ref(where, text) if text else None
    fields = Fields(raw, where, known, parent.problems)
    filters: dict[str, Any] = {key: fields.value(key, to_text) for key in _TEXT_FILTERS}
    filters |= {key: tuple(sorted(fields.values(key, to_text))) for key in _TAG_TESTS}
    filters |= {"cidr": fields.value("cidr", to_cidr), "gateway_ip": fields.value("gateway_ip", to_address)}
    filters["ip_version"] = fields.value("ip_version", lambda value: int(to_choice(value, ("4", "6"))))
    newest = bool(fields.value("newest", to_flag))
    given = tuple(sorted((key, value) for key, value in filters.items() if value))
    if parent.problems.touch(where):
        return None  # what is left of a faulty filter would match too much
    if not given:
        parent.problems.add(where, f"an empty filter would match everything; give one of {', '.join(known)}")
        return None
    return Ref(where, filters=given, newest=newest)
