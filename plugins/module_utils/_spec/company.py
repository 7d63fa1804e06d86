# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A company's network: its proxy, its authorities and its registries. No message quotes what may hold a login."""

from __future__ import annotations

import base64
import ipaddress
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

from .fields import Fields, to_text
from .nodes import DNS_NAME
from .options import TEXT, Spec, list_of, option, scalar

MOST_AUTHORITIES = 200
_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?"
_PEM = re.compile("-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----")
_DOCKER_HUB, _DOCKER_HUBS_HOST = "docker.io", "registry-1.docker.io"


def _is_a_host(text: str) -> bool:
    with suppress(ValueError):
        return bool(re.fullmatch(_HOST, text)) and urlsplit(f"//{text}").port != 0
    return False


def _to_proxy_url(value: Any) -> str:
    """A login may be typed as it is, or already escaped."""
    found = re.fullmatch(r"(?i)(?:(\w+)://)?(?:(.*)@)?([^@/]*)/?", to_text(value, 2000))
    if not (found and (found[1] or "http").lower() in ("http", "https") and _is_a_host(found[3])):
        raise ValueError("must be an http or https URL with no path, such as http://proxy.example.org:3128")
    login = ":".join(quote(unquote(each), safe="") for each in (found[2] or "").split(":", 1))
    return f"{(found[1] or 'http').lower()}://{login}{login and '@'}{found[3].lower()}"


def _to_exception(value: Any) -> str:
    """A name stands for itself and all under it, however that is written."""
    text = to_text(value).lower()
    with suppress(ValueError):
        return str(ipaddress.ip_network(text, strict=False)).removesuffix("/32")
    name = re.sub(r"^\*?\.|\.?(:\d+)?$", "", text)
    if not DNS_NAME.fullmatch(name):
        raise ValueError("each must be a name, an address or a CIDR, such as .example.org or 10.0.0.0/8")
    return name


@dataclass(frozen=True)
class ProxySpec(Spec):
    url: str = option(
        scalar(_to_proxy_url), "The proxy's URL, which may hold a login.", default="", required=True, secret=True
    )
    no_proxy: tuple[str, ...] = option(
        list_of(scalar(_to_exception)),
        "Domains, addresses and CIDRs that are reached directly. The cluster's own are always added.",
        default=(),
    )


def read_authorities(fields: Fields, key: str) -> tuple[str, ...]:
    """An entry may hold several, with any text around them."""
    found: list[str] = []
    for where, text in fields.items(key, MOST_AUTHORITIES):
        try:
            found += _certificates_in(text)
        except ValueError as error:
            fields.problems.add(where, str(error))
    if len(found) > MOST_AUTHORITIES:
        fields.refuse(key, f"has {len(found)} certificates; the most is {MOST_AUTHORITIES}")
    return tuple(sorted(set(found)))


def _certificates_in(text: Any) -> list[str]:
    if "PRIVATE KEY" in str(text):
        raise ValueError("holds a private key; give only the authority's certificate")
    if not (bodies := _PEM.findall(text) if isinstance(text, str) else []):
        raise ValueError("must be a certificate in PEM; for a file, use \"{{ lookup('file', 'PATH') }}\"")
    try:
        certificates = [base64.b64decode("".join(each.split()), validate=True) for each in bodies]
        for each in certificates:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=each)
    except (ValueError, ssl.SSLError):
        certificates = []
    if len(certificates) != text.count("BEGIN CERTIFICATE-"):
        raise ValueError("holds a certificate that is damaged or cut short")
    return list(map(ssl.DER_cert_to_PEM_cert, certificates))


def _to_registry(value: Any) -> str:
    name = re.sub(r"^https?://|/(v[12]/?)?$", "", to_text(value).lower())
    if not _is_a_host(name):
        raise ValueError("must be a registry's host with an optional port, and no path, such as docker.io")
    return _DOCKER_HUB if name in (_DOCKER_HUBS_HOST, "index.docker.io") else name


def _to_mirror(value: Any) -> str:
    found = re.fullmatch(r"(?:(https?)://)?([^/]*)((?:/[\w.~-]+)*)/?", to_text(value, 2000), re.ASCII)
    if not (found and _is_a_host(found[2])):
        raise ValueError("each must be an http or https URL, with no login and no query")
    return f"{found[1] or 'https'}://{found[2].lower()}{found[3]}"


def to_password(value: Any) -> str:
    """A service account's whole JSON file may be one."""
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise ValueError("must be text; put it in quotes, and after a template add `| string`")
    return str(value).strip()


@dataclass(frozen=True)
class RegistrySpec(Spec):
    name: str = option(
        scalar(_to_registry), "The registry as images name it, such as V(docker.io).", default="", required=True
    )
    mirrors: tuple[str, ...] = option(
        list_of(scalar(_to_mirror)), "URLs that are tried in order, before the registry itself.", default=()
    )
    username: str | None = option(
        TEXT, "The login for the registry, and for each of its mirrors on https that has no entry of its own."
    )
    password: str | None = option(scalar(to_password), "Its password or token.", secret=True)

    def checked(self, fields: Fields) -> Self:
        if fields.given("username") or fields.given("password"):
            fields.require("username")
            fields.require("password")
        if ":" in (self.username or ""):
            fields.refuse("username", "must not hold a colon")
        return self


def for_containerd(registries: Sequence[RegistrySpec]) -> dict[str, Any] | None:
    """The mirrors by registry, and the logins by host."""
    named, logins = {each.name for each in registries}, {}
    for registry in (each for each in registries if each.username):
        mirrors = (urlsplit(url).netloc for url in registry.mirrors if url.startswith("https:"))
        own = _DOCKER_HUBS_HOST if registry.name == _DOCKER_HUB else registry.name
        for host in (own, *(each for each in mirrors if each not in named)):
            logins[host] = f"{registry.username}:{registry.password}"
    mirrored = {each.name: list(each.mirrors) for each in registries if each.mirrors}
    return {"mirrors": mirrored, "logins": logins} if mirrored or logins else None
