# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The connection options, and which of their values are secret."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .fields import Fields, to_choice, to_text

# Ours, and the name that the SDK and openstack.cloud also know it by.
CONNECTION_ALIASES = {
    "validate_certs": "verify",
    "ca_cert": "cacert",
    "client_cert": "cert",
    "client_key": "key",
    "interface": "endpoint_type",
}
CONNECTION_OPTIONS = ("cloud", "auth", "auth_type", "region_name", *CONNECTION_ALIASES, "api_timeout", "request_log")
_SECRET_KEY = re.compile(r"(.*_)?(password|passcode|secret|token|user_data)")


@dataclass(frozen=True)
class ConnectionSpec:
    cloud: str | None
    inline: bool  # the whole configuration was given, so no file or variable adds to it
    settings: dict[str, Any]  # in the SDK's spelling
    request_log: str | None


def read_connection(fields: Fields) -> ConnectionSpec:
    inline = isinstance(fields.raw.get("cloud"), Mapping)
    auth = {key: _digits_as_text(each) for key, each in fields.section("auth", None).raw.items()}
    implied_type = "v3applicationcredential" if "application_credential_secret" in auth else None
    settings = {
        "auth": auth or None,
        "auth_type": fields.text("auth_type") or implied_type,
        "region_name": fields.text("region_name"),
        "verify": fields.flag("validate_certs"),
        "insecure": False if fields.flag("validate_certs") else None,  # in clouds.yaml, it would beat `verify`
        "cacert": fields.text("ca_cert", 4096),
        "cert": fields.text("client_cert", 4096),
        "key": fields.text("client_key", 4096),
        "interface": fields.value("interface", _to_interface),
        "api_timeout": fields.integer("api_timeout", 1, 3600),
    }
    given = {key: value for key, value in settings.items() if value is not None}
    return ConnectionSpec(
        cloud=None if inline else fields.text("cloud"),
        inline=inline,
        settings=(dict(fields.raw["cloud"]) if inline else {}) | given,
        request_log=fields.text("request_log", 4096),
    )


def _digits_as_text(value: Any) -> Any:
    """YAML reads a password or a project's name of digits as a number, which Keystone refuses."""
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _to_interface(value: Any) -> str:
    return to_choice(to_text(value).removesuffix("URL"), ("public", "internal", "admin"))


def secrets_in(value: Any) -> Iterator[str]:
    """Passwords, tokens and user data, at any depth. A project's or user's name is no secret."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if _SECRET_KEY.fullmatch(str(key)) and isinstance(item, (str, int)):
                yield from filter(None, [str(item).strip()])
            else:
                yield from secrets_in(item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from secrets_in(item)


def masked(value: Any) -> Any:
    """A copy of module arguments that is fit to show."""
    if isinstance(value, Mapping):
        return {key: "********" if _is_secret(str(key), item) else masked(item) for key, item in value.items()}
    return [masked(item) for item in value] if isinstance(value, (list, tuple)) else value


def _is_secret(key: str, value: Any) -> bool:
    """Also what is one only by mistake: a private key pasted in, or text where a mapping with secrets belongs."""
    if isinstance(value, str) and (key in ("auth", "template") or "PRIVATE KEY" in value):
        return True
    return bool(_SECRET_KEY.fullmatch(key)) and value is not None
