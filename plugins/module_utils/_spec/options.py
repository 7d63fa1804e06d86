# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Declares an option once, as a field of a spec. Its reader, its documentation and its argument spec all follow."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

from .fields import LONGEST_LIST, Fields, is_false, to_choice, to_duration, to_flag, to_integer, to_text


@dataclass(frozen=True)
class Type:
    name: str  # as Ansible calls it
    read: Callable[[Fields, str], Any]  # the value under a key that is given; None if it is faulty
    elements: str | None = None
    choices: tuple[str, ...] = ()
    suboptions: Mapping[str, Option] | None = None
    limits: str = ""  # a sentence for the documentation
    convert: Callable[[Any], Any] | None = None  # for a single value, so that a list can be made of the type


@dataclass(frozen=True)
class Option:
    type: Type
    description: tuple[str, ...]
    default: Any = None
    required: bool = False
    aliases: tuple[str, ...] = ()
    secret: bool | None = None  # False where only the name looks like a secret's
    name: str | None = None  # if not the field's

    def described(self, *description: str) -> Option:
        return replace(self, description=description)


def option(kind: Type, *description: str, default: Any = None, **settings: Any) -> Any:
    """A field of a spec. It has `default` where the option is omitted, blank or faulty."""
    # pylint: disable-next=invalid-field-call
    return dataclasses.field(default=default, metadata={"option": Option(kind, description, default, **settings)})


@dataclass(frozen=True)
class Spec:
    """The base of a dataclass with options among its fields. A field `where` gets the path of the mapping."""

    @classmethod
    def read(cls, fields: Fields) -> Self:
        values: dict[str, Any] = {"where": fields.where} if "where" in cls.__dataclass_fields__ else {}
        for key, attribute, declared in cls._declared():
            if not fields.given(key):
                if declared.required:
                    fields.require(key)
            elif (value := declared.type.read(fields, key)) is not None:
                values[attribute] = value
        return cls(**values).checked(fields)

    @classmethod
    def options(cls, *names: str) -> dict[str, Option]:
        """By name. With no names, all."""
        by_name = {key: declared for key, attribute, declared in cls._declared()}
        return {name: by_name[name] for name in names or by_name}

    @classmethod
    def _declared(cls) -> Iterator[tuple[str, str, Option]]:
        """Each option's name, its field's name, and its declaration."""
        for field in dataclasses.fields(cls):
            if declared := field.metadata.get("option"):
                yield declared.name or field.name, field.name, declared

    def checked(self, fields: Fields) -> Self:
        """Refuse options that contradict each other, and fill in what follows from several."""
        return self

    def is_usable(self) -> bool:
        """Whether enough of it could be read for a planner to work with."""
        return True


def scalar(convert: Callable[[Any], Any], name: str = "str", **settings: Any) -> Type:
    return Type(name, lambda fields, key: fields.value(key, convert), convert=convert, **settings)


def integer(least: int, most: int) -> Type:
    return scalar(lambda value: to_integer(value, least, most), "int", limits=f"It is from {least} to {most}.")


def choice(*choices: str) -> Type:
    return scalar(lambda value: to_choice(value, choices), choices=choices)


def list_of(item: Type) -> Type:
    convert = item.convert or to_text
    return Type("list", lambda fields, key: fields.values(key, convert), item.name, item.choices)


def mapping(spec: type[Spec]) -> Type:
    options = spec.options()
    return Type("dict", lambda fields, key: spec.read(fields.section(key, options)), suboptions=options)


def or_false(kind: Type) -> Type:
    """`false` reads as None, and yet counts as given."""
    return replace(kind, read=lambda fields, key: None if is_false(fields.raw[key]) else kind.read(fields, key))


def switch_or(spec: type[Spec]) -> Type:
    """`true` stands for an empty mapping, and `false` reads as False."""
    kind = mapping(spec)

    def read(fields: Fields, key: str) -> Spec | bool | None:
        if isinstance(fields.raw[key], Mapping):
            return kind.read(fields, key)
        return fields.value(key, to_flag) and spec()

    return replace(kind, read=read)


def mappings(spec: type[Spec], most: int = LONGEST_LIST) -> Type:
    options = spec.options()

    def read(fields: Fields, key: str) -> tuple[Spec, ...]:
        entries = (spec.read(entry) for entry in fields.sections(key, options, most))
        return tuple(entry for entry in entries if entry.is_usable())

    return Type("list", read, "dict", suboptions=options, limits=f"It holds at most {most} entries.")


def any_mapping(suboptions: Mapping[str, Option] | None = None) -> Type:
    """Read as it is, but for its blanks. Where it has suboptions, their values are checked once they are merged."""
    known: Collection[str] | None = suboptions
    return Type("dict", lambda fields, key: fields.section(key, known).raw, suboptions=suboptions)


TEXT = scalar(to_text)
PATH = scalar(lambda value: to_text(value, 4096))
FLAG = scalar(to_flag, "bool")
DURATION = scalar(to_duration, limits="It is in seconds, or has a unit as in V(5m), V(6h) and V(1d).")
AS_IT_IS = scalar(lambda value: value, "raw")


def argument_spec(options: Mapping[str, Option], *, documented: bool = False) -> dict[str, dict[str, Any]]:
    """For AnsibleModule, or with `documented` in the form of a plugin's documentation."""
    return {name: _argument(declared, documented=documented) for name, declared in options.items()}


def _argument(declared: Option, *, documented: bool) -> dict[str, Any]:
    kind = declared.type
    entry: dict[str, Any] = {"type": kind.name}
    if kind.elements:
        entry["elements"] = kind.elements
    if kind.choices:
        entry["choices"] = list(kind.choices)
    if declared.aliases:
        entry["aliases"] = list(declared.aliases)
    if declared.required:
        entry["required"] = True
    elif isinstance(declared.default, timedelta):
        entry["default"] = f"{declared.default.total_seconds():.0f}"
    elif declared.default not in (None, "", ()):
        entry["default"] = list(declared.default) if isinstance(declared.default, tuple) else declared.default
    if kind.suboptions:
        entry["suboptions" if documented else "options"] = argument_spec(kind.suboptions, documented=documented)
    if documented:
        entry["description"] = [*declared.description, *filter(None, [kind.limits])]
    elif declared.secret is not None:
        entry["no_log"] = declared.secret
    return entry
