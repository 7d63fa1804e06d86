# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""OpenStack's cloud controller and Cinder CSI."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .fields import Fields, is_blank, to_text
from .options import FLAG, TEXT, Spec, Type, mapping, option

# By section and key, the values of cloud.conf. None takes one of ours out.
Sections = Mapping[str, Mapping[str, Any]]
_SECTIONS = ("Global", "Networking", "LoadBalancer", "Metadata", "Route", "BlockStorage")
_SECTION = re.compile(rf'(?i)({"|".join(_SECTIONS)})|LoadBalancerClass "[\w.-]+"')


def _read_config(fields: Fields, key: str) -> Sections:
    config, sections = fields.section(key, None), {}
    for title in config.raw:
        if not (found := _SECTION.fullmatch(str(title))):
            config.refuse(str(title), f"is no section of cloud.conf; those are {', '.join(_SECTIONS)}")
            continue
        section, settings = config.section(title, None), {}
        for name in (*section.raw, *section.blank):
            if not re.fullmatch(r"[A-Za-z][\w-]*", str(name), re.ASCII):
                section.refuse(str(name), "is no name of a setting, such as lb-provider")
            settings[str(name).lower().replace("_", "-")] = section.value(name, _to_values)
        spelt = next((each for each in _SECTIONS if found[1] and each.lower() == found[1].lower()), title)
        sections[spelt] = settings
    return sections


def _to_values(value: Any) -> list[str]:
    """A list is a key that is repeated."""
    return [to_text(each, 4096) for each in (value if isinstance(value, list) else [value]) if not is_blank(each)]


@dataclass(frozen=True)
class CredentialSpec(Spec):
    id: str = option(TEXT, "The credential's id.", default="", required=True)
    secret: str = option(TEXT, "Its secret.", default="", required=True, secret=True)


@dataclass(frozen=True)
class CloudControllerSpec(Spec):
    application_credential: CredentialSpec | None = option(
        mapping(CredentialSpec),
        "With what the cloud controller and Cinder CSI log in. If omitted, the collection makes a restricted one, and "
        "deletes it with the cluster.",
    )
    storage: bool | None = option(
        FLAG, "Whether Cinder CSI and a default StorageClass are installed. By default they are, where there is Cinder."
    )
    config: Sections | None = option(
        Type("dict", _read_config), "Sections of C(cloud.conf), whose keys win over ours. A blank one takes ours out."
    )
