# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A control-plane node that holds the cluster, through which all calls to Kubernetes and etcd go."""

from __future__ import annotations

import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import TypeVar

from .._model.snapshot import Record
from .._node import api, control_plane, shared_files
from .._node.control_plane import ADMIN_CONF
from .client.api import Api
from .client.deadline import Deadline
from .client.errors import Unavailable
from .client.etcd import EtcdClient
from .client.kubectl import REQUEST_TIMEOUT, failure_of
from .client.objects import Json
from .cluster import Cluster, Machine
from .kubeadm.config import TOKEN_MINUTES, quota_in
from .ssh.remote import Remote
from .yaml_text import load

T = TypeVar("T")

# kubeadm mounts the system's own trusted certificates under these names.
SYSTEM_MOUNT = re.compile("(.*-)?ca-certificates|ca-certs|etc-pki(-.*)?")
# An API server that has just started refuses even the admin, until it has read the roles.
_STARTING = re.compile(r'is forbidden: User "[^"]+" cannot ')
_PATIENCE = 120  # an API server stalls while etcd gains a member
_TOKEN_LABEL = "capo.infra/join"
_TOKEN_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"


def _output_of(status: int, output: T, errors: str) -> T:
    if status and _STARTING.search(errors):
        raise Unavailable(errors.strip())
    if status:
        raise failure_of(status, errors)
    return output


class Control:
    def __init__(self, cluster: Cluster, machine: Machine, remote: Remote) -> None:
        self.cluster, self.machine, self.remote = cluster, machine, remote
        self.api = Api(self.request, self._read_list)
        self.etcd = EtcdClient(lambda *arguments: remote.ask(control_plane.etcdctl, arguments=arguments))
        self._token, self._token_made, self._token_lock = "", 0.0, threading.Lock()

    def try_request(self, verb: str, path: str, text: str = "") -> tuple[int, str, str]:
        return self.remote.ask(api.request, server=self.cluster.api_of(self.machine), verb=verb, path=path, text=text)

    def request(self, verb: str, path: str, body: object = None) -> str:
        """`verb` is get, create, patch or delete."""
        return _output_of(*self.try_request(verb, path, "" if body is None else json.dumps(body)))

    def try_kubectl(self, *arguments: str, text: str = "") -> tuple[int, str, str]:
        server, arguments = self.cluster.api_of(self.machine), (f"--request-timeout={REQUEST_TIMEOUT}", *arguments)
        return self.remote.ask(control_plane.kubectl, server=server, arguments=arguments, text=text)

    def kubectl(self, *arguments: str, body: object = None) -> str:
        return _output_of(*self.try_kubectl(*arguments, text="" if body is None else json.dumps(body)))

    def _read_list(self, path: str, fields: Json) -> Json:
        server = self.cluster.api_of(self.machine)
        return _output_of(*self.remote.ask(api.listing, server=server, path=path, fields=fields))

    def patiently(self, request: Callable[[], T]) -> T:
        return Deadline(_PATIENCE).retry(request)

    def get(self, path: str) -> Record:
        return json.loads(self.request("get", path))

    def nodes(self) -> list[Json]:
        return self.patiently(self.api.node_items)

    def patch_node(self, machine: Machine, patch: Record) -> None:
        self.request("patch", f"/api/v1/nodes/{machine.node_name}", body=patch)

    def configuration(self) -> Record:
        """kubeadm's ClusterConfiguration, as the cluster has it."""
        held = self.patiently(partial(self.get, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"))
        return load(held["data"]["ClusterConfiguration"])

    def config_map(self, name: str) -> dict[str, str]:
        """Of kube-system. It is empty where the cluster has none."""
        path = f"/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3D{name}"
        found = self.patiently(partial(self.get, path))["items"]
        return found[0].get("data", {}) if found else {}

    def static_pod(self, component: str) -> Record:
        """The spec of one of this node's own."""
        name = f"/etc/kubernetes/manifests/{component}.yaml"
        return load(self.remote.ask(control_plane.read_files, names=[name])[name])["spec"]

    @property
    def etcd_image(self) -> str:
        return self.static_pod("etcd")["containers"][0]["image"]

    @property
    def etcd_quota(self) -> int:
        flags = dict(each.partition("=")[::2] for each in self.static_pod("etcd")["containers"][0]["command"])
        return quota_in(flags.get("--quota-backend-bytes", ""))

    @property
    def etcd_folder(self) -> str:
        return next(
            each["hostPath"]["path"] for each in self.static_pod("etcd")["volumes"] if each["name"] == "etcd-data"
        )

    @cached_property
    def shared_files(self) -> Record:
        volumes = (each for each in self.static_pod("kube-apiserver")["volumes"] if "hostPath" in each)
        mounts = [each["hostPath"]["path"] for each in volumes if not SYSTEM_MOUNT.fullmatch(each["name"])]
        return self.remote.ask(shared_files.read_shared, mounts=mounts)

    @cached_property
    def _admin(self) -> Record:
        return load(self.remote.ask(control_plane.read_files, names=[ADMIN_CONF])[ADMIN_CONF])

    @property
    def _authorities(self) -> str:
        return self._admin["clusters"][0]["cluster"]["certificate-authority-data"]

    def way_in(self, configuration: Record) -> tuple[str, str]:
        """The API's URL for people, and its authorities."""
        cluster = self.cluster
        certified = [*configuration.get("apiServer", {}).get("certSANs", []), cluster.adopted_host]
        hosts = (
            each for each in (cluster.dns_name, cluster.address, cluster.adopted_host) if each and each in certified
        )
        return f"https://{next(hosts, cluster.address)}:{cluster.port}", self._authorities

    def admin_kubeconfig(self, configuration: Record) -> str:
        return self.cluster.kubeconfig.text(*self.way_in(configuration), self._admin["users"][0]["user"])

    def fetch_kubeconfig(self) -> None:
        """It is no change to the cluster, and is not recorded as one."""
        self.cluster.kubeconfig.write(self.admin_kubeconfig(self.configuration()))

    def discovery(self) -> str:
        """The kubeconfig with which a node joins."""
        user = {"token": self._fresh_token()}
        return self.cluster.kubeconfig.text(f"https://{self.cluster.endpoint}", self._authorities, user)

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
        self.request("create", "/api/v1/namespaces/kube-system/secrets", body=body)
        return f"{id_}.{secret}"

    def revoke_tokens(self) -> None:
        """Also those of a run that was killed."""
        path = f"/api/v1/namespaces/kube-system/secrets?labelSelector={_TOKEN_LABEL}"
        self.patiently(partial(self.request, "delete", path))

    def votes_in_etcd(self, machine: Machine) -> bool:
        try:
            return any(
                each.get("name") == machine.node_name and not each.get("isLearner") for each in self.etcd.members()
            )
        except Unavailable:
            return False
