# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Who may log in to a cluster, and what they may do there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Self

from .addons import to_name
from .company import read_authorities
from .fields import Fields, to_text
from .options import PATH, TEXT, Spec, Type, integer, list_of, option, scalar

MOST_GRANTS = 1000
# Kubernetes and kubeadm give rights to these, whatever `access` says.
RESERVED_PREFIXES = ("system:", "kubeadm:")
RESERVED_USERS = ("kubernetes-admin", "kubernetes-super-admin", "kube-apiserver-kubelet-client")


def _to_subject(value: Any, limit: int = 255) -> str:
    name = to_text(value, limit)
    if name.startswith(RESERVED_PREFIXES) or name in RESERVED_USERS:
        raise ValueError(f"{name!r} is a name that Kubernetes keeps for itself; choose another")
    return name


def _to_role(value: Any) -> str:
    if re.search(r"[/%]|^\.\.?$", name := to_text(value)):
        raise ValueError(f"{name!r} is not the name of a ClusterRole, such as view")
    return name


def _to_issuer(value: Any) -> str:
    """A final slash is kept, since a token has to name the very same text."""
    if not re.fullmatch(r"https://[^\s/@?#]+(/[^\s?#]*)?", url := to_text(value, 2000)):
        raise ValueError("must be an https URL, with no login and no query")
    return url


@dataclass(frozen=True)
class OidcSpec(Spec):
    issuer_url: str = option(
        scalar(_to_issuer), "The issuer, exactly as its tokens name it.", default="", required=True
    )
    client_id: str = option(TEXT, "The audience that a token must have.", default="", required=True)
    username_claim: str = option(TEXT, "The claim that is the C(user) of C(access).", default="email")
    groups_claim: str = option(TEXT, "The claim that holds each C(group) of C(access).", default="groups")
    ca: str = option(
        Type("str", lambda fields, key: "".join(read_authorities(fields, key))),
        "The issuer's authority in PEM, unless the machines trust it already.",
        default="",
    )


@dataclass(frozen=True)
class GrantSpec(Spec):
    user: str | None = option(scalar(_to_subject), "A user of the issuer, or of the playbook C(kubeconfig).")
    group: str | None = option(scalar(_to_subject), "A group of the issuer.")
    role: str = option(
        scalar(_to_role), "A ClusterRole, such as V(view), V(edit) or V(cluster-admin).", default="", required=True
    )
    namespaces: tuple[str, ...] | None = option(
        list_of(scalar(to_name)), "Where the role holds. Each is made if need be. If omitted, in the whole cluster."
    )

    def checked(self, fields: Fields) -> Self:
        fields.exclusive("user", "group")
        if not (fields.given("user") or fields.given("group")):
            fields.refuse("user", "is required, unless group is given")
        if "namespaces" in fields.blank:  # a variable that came out empty must not open the whole cluster
            fields.refuse("namespaces", "is blank. List them, or leave the key out for the whole cluster")
        return self


@dataclass(frozen=True)
class LoginSpec(Spec):
    login_user: str = option(
        scalar(lambda value: _to_subject(value, 64)),
        "For the action V(login), the user. Their rights come from C(access).",
        default="",
    )
    login_dest: str = option(PATH, "Where that user's kubeconfig is written.", default="")
    login_hours: int = option(integer(1, 8760), "For how long it holds.", default=24)
