# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A control-plane node that holds the cluster, through which all calls to Kubernetes and etcd go."""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import Any, TypeVar

from .._kube.api import Api
from .._kube.deadline import Deadline
from .._kube.errors import Unavailable
from .._kube.kubectl import REQUEST_TIMEOUT, failure_of
from .._model.snapshot import Record
from .._node import control_plane
from .._node.control_plane import ADMIN_CONF, PKI
from .._node.kubeadm import DISCOVERY
from .cluster import Cluster, Member
from .config import TOKEN_MINUTES
from .decisions import members_to_remove
from .kubeconfig import kubeconfig_text
from .remote import Disconnected, Remote, RemoteFailure
from .yaml_text import load

T = TypeVar("T")

_SHARED_PKI = [f"{PKI}/{name}.{ending}" for name in ("ca", "front-proxy-ca", "etcd/ca") for ending in ("crt", "key")]
_SHARED_PKI += [f"{PKI}/sa.key", f"{PKI}/sa.pub"]
_PATIENCE = 120  # an API server stalls while etcd gains a member
_TOKEN_LABEL = "capo.infra/join"
_TOKEN_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"


class Control:
    def __init__(self, cluster: Cluster, member: Member, remote: Remote) -> None:
        self.cluster, self.member, self._remote = cluster, member, remote
        self.api = Api(self.kubectl)
        self._token, self._token_made, self._token_lock = "", 0.0, threading.Lock()

    def try_kubectl(self, *arguments: str, text: str = "") -> tuple[int, str, str]:
        server = f"https://{self.member.address}:{self.cluster.port}"
        arguments = (f"--request-timeout={REQUEST_TIMEOUT}", *arguments)
        return self._remote.call(control_plane.kubectl, server=server, arguments=arguments, text=text)

    def kubectl(self, *arguments: str, body: object = None) -> str:
        status, output, errors = self.try_kubectl(*arguments, text="" if body is None else json.dumps(body))
        if status:
            raise failure_of(status, errors)
        return output

    def patiently(self, request: Callable[[], T]) -> T:
        return Deadline(_PATIENCE).retry(request)

    def get(self, path: str) -> Record:
        return json.loads(self.kubectl("get", "--raw", path))

    def nodes(self) -> list[Record]:
        return self.get("/api/v1/nodes")["items"]

    def configuration(self) -> Record:
        """kubeadm's ClusterConfiguration, as the cluster has it."""
        return load(
            self.get("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")["data"]["ClusterConfiguration"]
        )

    @cached_property
    def _admin(self) -> Record:
        return load(self._remote.call(control_plane.read_files, names=[ADMIN_CONF])[ADMIN_CONF])

    def _kubeconfig(self, host: str, user: Record) -> str:
        authority = self._admin["clusters"][0]["cluster"]["certificate-authority-data"]
        return kubeconfig_text(self.cluster.name, f"https://{host}:{self.cluster.port}", authority, user)

    def admin_kubeconfig(self, certified_names: list[str]) -> str:
        name = self.cluster.dns_name
        return self._kubeconfig(
            name if name and name in certified_names else self.cluster.address, self._admin["users"][0]["user"]
        )

    def secrets_for(self, member: Member) -> dict[str, str]:
        """The files that a node needs in order to join, by path."""
        shared = self._remote.call(control_plane.read_files, names=_SHARED_PKI) if member.is_control_plane else {}
        return shared | {DISCOVERY: self._kubeconfig(self.cluster.private_address, {"token": self._fresh_token()})}

    def _fresh_token(self) -> str:
        with self._token_lock:
            if not self._token or time.monotonic() - self._token_made > TOKEN_MINUTES * 60 / 2:
                self._token, self._token_made = self.patiently(self._make_token), time.monotonic()
            return self._token

    def _make_token(self) -> str:
        id_, secret = ("".join(secrets.choice(_TOKEN_LETTERS) for _letter in range(length)) for length in (6, 16))
        expiry = datetime.now(UTC) + timedelta(minutes=TOKEN_MINUTES)
        body = {
            "metadata": {"name": f"bootstrap-token-{id_}", "labels": {_TOKEN_LABEL: "true"}},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "token-id": id_,
                "token-secret": secret,
                "expiration": expiry.isoformat(timespec="seconds"),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        }
        self.kubectl("create", "--raw", "/api/v1/namespaces/kube-system/secrets", "--filename=-", body=body)
        return f"{id_}.{secret}"

    def revoke_tokens(self) -> None:
        """Also those of a run that was killed."""
        path = f"/api/v1/namespaces/kube-system/secrets?labelSelector={_TOKEN_LABEL}"
        self.patiently(partial(self.kubectl, "delete", "--raw", path))

    def take_out_of_etcd(self, member: Member) -> bool:
        """Returns whether it was in. etcd itself refuses a removal that would cost its quorum."""

        def remove() -> bool:
            members = self._etcd("cluster/member/list", linearizable=True)["members"]
            found = members_to_remove(members, member.node_name, member.address)
            for each in found:
                self._etcd("cluster/member/remove", ID=each["ID"])
            return bool(found)

        return self.patiently(remove)

    def votes_in_etcd(self, member: Member) -> bool:
        try:
            members = self._etcd("cluster/member/list", linearizable=True)["members"]
        except Unavailable:
            return False
        return any(each.get("name") == member.node_name and not each.get("isLearner") for each in members)

    def _etcd(self, path: str, **body: Any) -> Any:
        try:
            return self._remote.call(control_plane.etcd, path=path, body=body)
        except (RemoteFailure, Disconnected) as error:
            raise Unavailable(str(error)) from None
