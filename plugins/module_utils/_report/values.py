# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a step sets, as old and new values with names in place of ids. No secret is among them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._model.marks import MARK_KEY, Mark, Note, parse_mark, text_beside_mark
from .._model.snapshot import Record
from .._model.steps import Amend, Await, Create, Delete, Send, Step, readable, steps_named_in
from .._plan.common.context import Context
from .._plan.machine.drift import ZONE
from .machines import image_of

Values = dict[str, tuple[str | None, str | None]]  # pylint: disable=unsupported-binary-operation

HIDDEN = "(not shown)"
_SECRET = ("user_data", "public_key")
_NAMES = {
    "imageRef": "image",
    "flavorRef": "flavor",
    "networks": "ports",
    "block_device_mapping_v2": "volumes",
    "os:scheduler_hints": "scheduler_hints",
    "external_gateway_info": "gateway",
    "new_size": "size",
    "volume_type": "type",
}
# What tells a reader which resource it is that goes.
_TRAITS = {
    "volume": ("size", "volume_type", "image"),
    "port": ("fixed_ips",),
    "floating_ip": ("port_id",),
    "subnet": ("cidr",),
    "load_balancer": ("vip_address",),
}
_SETTINGS = {
    Note.API_MODE: "api",
    Note.API_PORTS: "api ports",
    Note.API_FIXED_IP: "api.fixed_ip",
    Note.POD_NETWORK: "kubernetes.network",
    Note.POD_CIDR: "kubernetes.pod_cidr",
    Note.SERVICE_CIDR: "kubernetes.service_cidr",
    Note.POOLS: "pools",
    Note.TARGET_PORT: "target_port",
    Note.SSH_USER: "ssh_user",
}
_SWITCHES = {Note.PROTECTED: "protected", Note.UNMANAGED: "unmanaged groups", Note.KEEP: "outlives its machine"}


class ValueReader:
    """Goes by what the planner has read already."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        answers = ctx.snapshot.answers
        self._records = {each["id"]: each for records in answers.values() for each in records if "id" in each}
        self._members = {dict(query.filters)["pool"]: answers[query] for query in answers if query.kind == "member"}

    def of(self, step: Step) -> Values:
        operation = step.operation
        if step.kind == "security_group_rule":  # its name says it all
            return {}
        if isinstance(operation, Create):
            body = {key: value for key, value in (operation.body | operation.beside).items() if key != "name"}
            return {key: (None, text) for key, text in self._texts(body).items()}
        if step.action == "delete":
            return {key: (text, None) for key, text in self._traits(step).items()}
        if isinstance(operation, Amend):
            held, body = self._records.get(operation.id, {}), dict(operation.values)
            for key in {*operation.add, *operation.remove}:
                kept = [each for each in held.get(key) or () if each not in operation.remove.get(key, ())]
                body[key] = kept + operation.add.get(key, [])
            return self._compared(held, body)
        return self._sent(operation) if isinstance(operation, Send) and step.action != "detach" else {}

    def _sent(self, send: Send) -> Values:
        body, words = send.body or {}, send.path.split("/")
        held = next((self._records[each] for each in words if each in self._records), {})
        if "members" in body:
            old = self._members.get(words[-2], [])
            self._members[words[-2]] = body["members"]  # a roll changes them batch by batch
            return {"members": (self._member_list(old), self._member_list(body["members"]))}
        if "metadata" in body:
            return self._compared(held, {"metadata": held.get("metadata", {}) | body["metadata"]})
        inner: Any = next(iter(body.values()), {})
        return self._compared(held | {"new_size": held.get("size")}, inner if isinstance(inner, dict) else body)

    def _member_list(self, members: list[Record]) -> str:
        ordered = sorted(members, key=lambda each: each["name"])
        return ", ".join(f"{each['name'] or each['address']}:{each['protocol_port']}" for each in ordered) or "none"

    def _traits(self, step: Step) -> dict[str, str]:
        target = step.operation.id if isinstance(step.operation, Delete) else ""
        # A volume is deleted under the id that the wait for it returns.
        waits = (self._ctx.plan.steps[key].operation for key in steps_named_in(target))
        held = self._records.get(next((each.id for each in waits if isinstance(each, Await)), target), {})
        if step.kind != "server" or not held:
            held = held | {"image": (held.get("volume_image_metadata") or {}).get("image_name")}
            return self._texts({key: held[key] for key in _TRAITS.get(step.kind, ()) if held.get(key)})
        traits = {
            "image": image_of(self._ctx, held, [])[0],
            "flavor": held["flavor"].get("original_name"),
            "availability_zone": held.get(ZONE),
            "key_name": held.get("key_name"),
        }
        return self._texts({key: value for key, value in traits.items() if value} | {"metadata": held["metadata"]})

    def _compared(self, held: Record, body: Record) -> Values:
        old, new = self._texts({key: held[key] for key in body if key in held}), self._texts(body)
        return {key: (old.get(key, "none"), new.get(key, "none")) for key in old | new if old.get(key) != new.get(key)}

    def _texts(self, body: Record) -> dict[str, str]:
        texts = {}
        for key, value in body.items():
            if key in _SECRET:
                texts[key] = HIDDEN
            elif key == "description":
                mark = parse_mark(value or "")
                texts |= _settings(mark) | {key: text_beside_mark(value) if mark else value}
            elif key == "metadata":
                texts |= _settings(parse_mark(value.get(MARK_KEY, "")))
                texts |= {f"metadata {name}": text for name, text in value.items() if not name.startswith("capo:")}
            elif key == "listeners":
                texts |= {f"port {each['protocol_port']}": self._listener(each) for each in value}
            elif key == "block_device_mapping_v2":
                texts["volumes"] = self._text([each["uuid"] for each in value if each["source_type"] == "volume"])
            elif key == "fixed_ips":
                texts["addresses"] = self._text([each.get("ip_address") or f"in {self._text(each)}" for each in value])
            else:
                texts[_NAMES.get(key, key.removesuffix("_id"))] = self._text(value)
        return {key: " ".join(text.split()) for key, text in texts.items() if text}

    def _listener(self, listener: Record) -> str:
        pool = listener["default_pool"]
        target = (parse_mark(pool["description"]) or self._ctx.mark("")).note(Note.TARGET_PORT)
        return (
            f"{pool['protocol']} to port {target or listener['protocol_port']}, {pool['lb_algorithm']}, checked by "
            f"{pool['healthmonitor']['type']}, open to {self._text(listener.get('allowed_cidrs')) or 'everyone'}"
        )

    def _text(self, value: Any) -> str:
        if isinstance(value, Mapping):
            entries = {key: text for key, item in value.items() if (text := self._text(item))}
            is_wrapper = len(entries) == 1 and entries.keys() <= {"port", "subnet_id", "network_id", "ip_address"}
            return " ".join(text if is_wrapper else f"{key}={text}" for key, text in entries.items())
        if isinstance(value, list):
            return ", ".join(map(self._text, value))
        if not isinstance(value, str):
            return "" if value is None else str(value).lower()
        record = self._records.get(value, {})
        return record.get("name") or record.get("cidr") or readable(value, lambda key: self._ctx.plan.steps[key].name)


def _settings(mark: Mark | None) -> dict[str, str]:
    """The notes that stand for options of the user's."""
    notes = mark.notes if mark else {}
    texts = {name: notes[key] for key, name in _SETTINGS.items() if key in notes}
    return texts | {name: "true" for key, name in _SWITCHES.items() if key in notes}
