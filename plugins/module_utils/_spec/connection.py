# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The connection options, and which of their values are secret."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .fields import to_choice, to_text
from .options import FLAG, PATH, TEXT, Spec, any_mapping, integer, option, scalar

_SECRET_KEY = re.compile(r"(.*_)?(password|passcode|secret|secret_key|token|user_data)")
_MAY_HOLD_SECRETS = (
    *("addons", "kubeadm_config", "cloud_controller", "download_url"),
    *("proxy", "registries", "files", "backups"),
)
_INTERFACES = ("public", "internal", "admin")


def _to_cloud(value: Any) -> str | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else to_text(value)


def _to_interface(value: Any) -> str:
    return to_choice(to_text(value).removesuffix("URL"), _INTERFACES)


@dataclass(frozen=True)
class ConnectionSpec(Spec):
    """The aliases are the names that the SDK and openstack.cloud also know these by."""

    cloud: str | Mapping[str, Any] | None = option(
        scalar(_to_cloud, "raw"),
        "The name of an entry in C(clouds.yaml), or a mapping that holds a whole entry. With a mapping, no file or "
        "environment variable is read.",
        "If omitted, openstacksdk chooses by E(OS_CLOUD), the other C(OS_*) variables, or the only entry of its "
        "file, such as the one that AWX names in E(OS_CLIENT_CONFIG_FILE).",
    )
    auth: Mapping[str, Any] | None = option(
        any_mapping(),
        "What the authentication plugin needs, as under C(auth) in C(clouds.yaml).",
        "For a password, these are C(auth_url), C(username), C(password), C(project_name), C(user_domain_name) and "
        "C(project_domain_name). For an application credential, they are C(auth_url), C(application_credential_id) "
        "and C(application_credential_secret).",
        "With C(auth_url) in it, an entry of C(clouds.yaml) is used only if C(cloud) or E(OS_CLOUD) names one.",
        "Passwords, secrets and tokens are masked in the result; names are not.",
    )
    auth_type: str | None = option(
        TEXT,
        "The authentication plugin, such as V(password) or V(v3applicationcredential). The latter is implied where "
        "C(auth) holds C(application_credential_secret).",
    )
    region_name: str | None = option(TEXT, "The region to work in.")
    validate_certs: bool | None = option(
        FLAG,
        "Whether to verify TLS certificates. By default as C(clouds.yaml) says, or else V(true).",
        aliases=("verify",),
    )
    ca_cert: str | None = option(
        PATH, "Path of a CA bundle to verify the cloud's certificates with.", aliases=("cacert",)
    )
    client_cert: str | None = option(PATH, "Path of a TLS client certificate.", aliases=("cert",))
    client_key: str | None = option(PATH, "Path of the client certificate's key.", aliases=("key",), secret=False)
    interface: str | None = option(
        scalar(_to_interface, choices=_INTERFACES),
        "Which endpoints of the catalog to use. By default as C(clouds.yaml) says, or else V(public).",
        aliases=("endpoint_type",),
    )
    api_timeout: int | None = option(
        integer(1, 3600), "Seconds to wait for one reply. By default as C(clouds.yaml) says, or else V(180)."
    )
    request_log: str | None = option(
        PATH,
        "Path of a file that gets a line for each request, with its time, method, URL and outcome. Headers and "
        "bodies are never written.",
    )

    @property
    def inline(self) -> bool:
        """Whether the whole configuration was given, so that no file or variable adds to it."""
        return isinstance(self.cloud, Mapping)

    @property
    def cloud_name(self) -> str | None:
        return self.cloud if isinstance(self.cloud, str) else None

    @property
    def settings(self) -> dict[str, Any]:
        """In the SDK's spelling."""
        auth = {key: _digits_as_text(each) for key, each in (self.auth or {}).items()}
        implied_type = "v3applicationcredential" if "application_credential_secret" in auth else None
        settings = {
            "auth": auth or None,
            "auth_type": self.auth_type or implied_type,
            "region_name": self.region_name,
            "verify": self.validate_certs,
            "insecure": False if self.validate_certs else None,  # in clouds.yaml, it would beat `verify`
            "cacert": self.ca_cert,
            "cert": self.client_cert,
            "key": self.client_key,
            "interface": self.interface,
            "api_timeout": self.api_timeout,
        }
        entry = dict(self.cloud) if isinstance(self.cloud, Mapping) else {}
        return entry | {key: value for key, value in settings.items() if value is not None}


CONNECTION_OPTIONS = ConnectionSpec.options()
CONNECTION_ALIASES = {alias: name for name, declared in CONNECTION_OPTIONS.items() for alias in declared.aliases}


def _digits_as_text(value: Any) -> Any:
    """YAML reads a password or a project's name of digits as a number, which Keystone refuses."""
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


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
    if isinstance(value, (list, tuple)):
        return ["********" if _is_secret("", item) else masked(item) for item in value]
    return value


def _is_secret(key: str, value: Any) -> bool:
    """Also what is one only by mistake: a private key pasted in, or text where a mapping with secrets belongs."""
    if isinstance(value, str) and (key in ("auth", "template") or re.search("PRIVATE KEY|AGE-SECRET-KEY", value)):
        return True
    return (key in _MAY_HOLD_SECRETS or bool(_SECRET_KEY.fullmatch(key))) and value is not None
