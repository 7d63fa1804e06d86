# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads one mapping of options into clean values. A bad value is noted and read as unset."""

from __future__ import annotations

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from .problems import Problems, nearest

T = TypeVar("T")

LONGEST_LIST = 5000

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# What Cluster API, kOps, Gardener and Terraform call them.
_SYNONYMS = {
    "size": ("replicas", "count", "sizegib", "disksize", "volumesize"),
    "flavor": ("machinetype", "instancetype", "flavorname", "flavorid"),
    "image": ("imagename", "imageid", "imageuuid"),
    "key_name": ("sshkeyname", "keypair"),
    "availability_zones": ("zones", "failuredomains"),
    "availability_zone": ("zone", "failuredomain"),
    "data_volumes": ("volumes", "additionalblockdevices"),
    "labels": ("nodelabels",),
    "cidr": ("nodecidr", "networkcidr"),
}
_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "n", "f", "0"), False)
# OpenStack's databases hold no character of four bytes.
_UNSTORABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\U00010000-\U0010ffff]")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_false(value: Any) -> bool:
    """For an option that takes `false` beside its usual values."""
    return isinstance(value, (bool, str)) and str(value).strip().lower() == "false"


def without_blanks(raw: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if not is_blank(value)}


def to_text(value: Any, limit: int = 255) -> str:
    if not isinstance(value, (str, int, float)):
        raise ValueError(f"must be text, not a {type(value).__name__}")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if found := _UNSTORABLE.search(text):
        raise ValueError(f"must not hold the character {found[0]!a}")
    if len(text) > limit:
        raise ValueError(f"has {len(text)} characters; the most is {limit}")
    return text


def to_flag(value: Any) -> bool:
    flag = _FLAGS.get(to_text(value).lower())
    if flag is None:
        raise ValueError(f"{value!r} is not true or false")
    return flag


def to_integer(value: Any, least: int, most: int) -> int:
    text = to_text(value)
    if not re.fullmatch(r"-?[0-9]+(\.0+)?", text) or not least <= int(text.partition(".")[0]) <= most:
        raise ValueError(f"{value!r} is not a whole number from {least} to {most}")
    return int(text.partition(".")[0])


def to_duration(value: Any) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,8}) ?([smhd]?)", to_text(value).lower())
    seconds = int(found[1]) * _SECONDS[found[2]] if found else 0
    if not 0 < seconds <= 366 * _SECONDS["d"]:
        raise ValueError(f"{value!r} is not a time of up to a year, in seconds or as in 5m, 6h or 1d")
    return timedelta(seconds=seconds)


def to_choice(value: Any, choices: Collection[str]) -> str:
    """Match regardless of case, and of dashes against underscores."""
    word = re.sub("[-_ ]", "", to_text(value).lower())
    for choice in choices:
        if re.sub("[-_]", "", choice.lower()) == word:
            return choice
    raise ValueError(f"{value!r} is not one of {', '.join(choices)}")


def to_address(value: Any) -> str:
    try:
        return str(ipaddress.ip_address(to_text(value)))
    except ValueError:
        raise ValueError(f"{value!r} is not an IP address, such as 10.6.0.10") from None


def to_cidr(value: Any) -> str:
    """A bare address stands for itself alone. Host bits are refused: they hide a typing error."""
    try:
        interface = ipaddress.ip_interface(to_text(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a CIDR, such as 10.6.0.0/24") from None
    if interface.ip != interface.network.network_address:
        raise ValueError(f"{value!r} has host bits set: write {interface.network} or {interface.ip}")
    return str(interface.network)


def to_flag_or_address(value: Any) -> bool | str:
    text = to_text(value)
    if text.lower() in _FLAGS:
        return to_flag(text)
    try:
        return str(ipaddress.IPv4Address(text))
    except ValueError:
        raise ValueError(f"{value!r} is not true, false or an IPv4 address") from None


def to_url(value: Any) -> str:
    url = to_text(value, 2000).rstrip("/")
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):  # not quoted: it may hold a password
        raise ValueError("must be an http or https URL, with no login and no query")
    return url


def to_tag(value: Any) -> str:
    tag = to_text(value, 60)
    if "/" in tag or "," in tag:
        raise ValueError(f"the tag {tag!r} must not hold '/' or ','")
    if tag in (".", ".."):
        raise ValueError(f"{tag!r} cannot be a tag")
    return tag


def to_label(value: Any) -> str:
    """A name from which other names are made."""
    text = to_text(value, 63)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", text):
        raise ValueError(f"{text!r} must start with a letter or digit, and hold only those, '.', '_' and '-'")
    return text


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _hint(key: str, known: Collection[str]) -> str:
    word = re.sub("[-_]", "", key.lower())
    ours = (name for name in known if word in (name.replace("_", ""), *_SYNONYMS.get(name, ())))
    return f"here it is called {found}" if (found := next(ours, None)) else nearest(key, known)


class Fields:
    """One mapping of the user's input, at a known path."""

    def __init__(self, raw: Any, where: str, known: Collection[str] | None, problems: Problems) -> None:
        self.where, self.problems = where, problems
        self.raw: dict[str, Any] = {}
        self.blank: set[str] = set()
        if isinstance(raw, Mapping):
            self.raw = without_blanks(raw)
            self.blank = raw.keys() - self.raw.keys()
            for key in raw if known is not None else ():
                if key not in (known or ()):
                    self.refuse(str(key), f"is not an option; {_hint(str(key), known or ())}")
        elif not is_blank(raw):
            is_switch = str(raw).lower() in _FLAGS and "enabled" in (known or ())
            advice = f": write {{enabled: {str(to_flag(raw)).lower()}}}" if is_switch else ""
            problems.add(where, f"must be a mapping, not a {type(raw).__name__}{advice}")

    def at(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def refuse(self, key: str, what: str) -> None:
        self.problems.add(self.at(key), what)

    def given(self, key: str) -> bool:
        return key in self.raw

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.raw:
                self.refuse(key, "is required")

    def exclusive(self, *keys: str) -> None:
        given = [key for key in keys if key in self.raw]
        if len(given) > 1:
            self.refuse(given[0], f"cannot go with {' or '.join(given[1:])}: give only one")

    def is_faulty(self, key: str) -> bool:
        return self.problems.touch(self.at(key))

    def value(self, key: str, convert: Callable[[Any], T]) -> T | None:
        return self._convert(self.at(key), self.raw[key], convert) if key in self.raw else None

    def values(self, key: str, convert: Callable[[Any], T]) -> tuple[T, ...]:
        """A list without repeats. As elsewhere in Ansible, text is split at commas."""
        raw = self.raw.get(key, [])
        items = self._as_list(key, raw.split(",") if isinstance(raw, str) else raw, LONGEST_LIST)
        clean = (self._convert(self.at(key), item, convert) for item in items if not is_blank(item))
        return tuple(dict.fromkeys(item for item in clean if item is not None))

    def section(self, key: str, known: Collection[str] | None) -> Fields:
        return Fields(self.raw.get(key), self.at(key), known, self.problems)

    def items(self, key: str, most: int = LONGEST_LIST, *, split: bool = False) -> Iterator[tuple[str, Any]]:
        """The path and value of each entry of a list. With `split`, text is a list with commas."""
        raw = self.raw.get(key, [])
        for index, item in enumerate(
            self._as_list(key, raw.split(",") if split and isinstance(raw, str) else raw, most)
        ):
            if not is_blank(item):
                yield f"{self.at(key)}[{index}]", item

    def sections(self, key: str, known: Collection[str], most: int = LONGEST_LIST) -> Iterator[Fields]:
        """Each mapping of a list."""
        return (Fields(item, where, known, self.problems) for where, item in self.items(key, most))

    def _as_list(self, key: str, raw: Any, most: int) -> Sequence[Any]:
        """One value stands for a list of one. Past its limit, nothing more is read or looked up."""
        items = raw if isinstance(raw, (list, tuple)) else [raw]
        if len(items) > most:
            self.refuse(key, f"has {len(items)} entries; the most is {most}")
            self.problems.raise_any()
        return items

    def _convert(self, where: str, value: Any, convert: Callable[[Any], T]) -> T | None:
        try:
            return convert(value)
        except ValueError as error:
            self.problems.add(where, str(error))
            return None


def value_at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, Mapping) else None
    return document
