# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The steps by which API servers move to another key for Secrets, so that each can always read what any has written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._node.policies import IDENTITY

Provider = dict[str, Any]


def name_of(provider: Provider) -> str:
    return provider["secretbox"]["keys"][0]["name"] if "secretbox" in provider else ""


def known_key(by_node: Sequence[Sequence[Provider]], name: str | None) -> Provider | None:
    """The key of that name. With no name, the one that writes somewhere, or else any."""
    ranked = sorted(((place, each) for held in by_node for place, each in enumerate(held)), key=lambda each: each[0])
    return next((each for _place, each in ranked if each != IDENTITY and name in (None, name_of(each))), None)


def reading(held: Sequence[Provider], target: Provider) -> list[Provider]:
    return [*held] if target in held else [*held, target]


def writing(held: Sequence[Provider], target: Provider) -> list[Provider]:
    """Only once every node reads it."""
    return [target, *(each for each in held if each != target)]


def alone(target: Provider) -> list[Provider]:
    """Only once every Secret has been written anew."""
    return writing([IDENTITY], target)
