# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The flags, the kubelet's settings and the API server's files that follow from how a cluster is hardened."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._model.hardening import ADMISSION, AUDIT, AUTHENTICATION, ENCRYPTION, PRIVILEGED, Hardening
from ..._model.snapshot import Record
from ..._node.control_plane import PKI
from ..._node.policies import ENCRYPTION_FILE, FOLDER, SIGNER
from ..._spec.access import RESERVED_PREFIXES, RESERVED_USERS
from ..._spec.hardening import OWN_FILE_FLAGS
from ..._spec.kubernetes import KubernetesSpec

PATHS = {
    ENCRYPTION: ENCRYPTION_FILE,
    AUDIT: f"{FOLDER}/audit.json",
    ADMISSION: f"{FOLDER}/admission.json",
    AUTHENTICATION: f"{FOLDER}/authentication.json",
}
_AUDIT_FOLDER = "/var/log/kubernetes/audit"
_AUDIT_LOG = {"path": f"{_AUDIT_FOLDER}/audit.log", "maxage": "30", "maxbackup": "10", "maxsize": "100"}
CIPHERS = tuple(
    f"TLS_ECDHE_{key}_WITH_{cipher}"
    for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256")
    for key in ("ECDSA", "RSA")
)
_RESERVED = {"cpu": "100m", "memory": "256Mi", "pid": "1000"}  # once for the system, and once for Kubernetes
_PIDS_OF_A_POD = 16384
_AUDIT_RULES = [
    {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"]},
    # These would soon push all else out of the log.
    {
        "level": "None",
        "userGroups": ["system:nodes", "system:serviceaccounts"],
        "resources": [{"group": "coordination.k8s.io"}, {"group": "", "resources": ["events"]}],
    },
    {
        "level": "None",
        "users": ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
        "resources": [{"group": "coordination.k8s.io"}, {"group": "discovery.k8s.io"}, {"resources": ["endpoints"]}],
    },
    {"level": "Metadata"},
]


def component_flags(spec: KubernetesSpec, hardening: Hardening) -> dict[str, dict[str, str]]:
    """By section of the ClusterConfiguration."""
    files = spec.policy_files(hardening)
    shared = {"profiling": "false"} if hardening.cis else {}
    api_server = shared | {OWN_FILE_FLAGS[each][0]: PATHS[each] for each in files}
    if AUDIT in files:
        api_server |= {f"audit-log-{name}": value for name, value in _AUDIT_LOG.items()}
    if hardening.cis:
        api_server["tls-cipher-suites"] = ",".join(CIPHERS)
        if not spec.has_own_kubelet_certificates:
            api_server["kubelet-certificate-authority"] = f"{PKI}/ca.crt"
    signer = {"cluster-signing-cert-file": SIGNER} if hardening.own_signer else {}
    return {"apiServer": api_server, "controllerManager": shared | signer, "scheduler": shared}


def api_server_volumes(spec: KubernetesSpec, hardening: Hardening) -> list[Record]:
    if AUDIT not in spec.policy_files(hardening):
        return []
    return [
        {"name": "capo-audit", "hostPath": _AUDIT_FOLDER, "mountPath": _AUDIT_FOLDER, "pathType": "DirectoryOrCreate"}
    ]


def kubelet_settings(hardening: Hardening) -> Record:
    settings: Record = {"tlsCipherSuites": list(CIPHERS)} if hardening.cis else {}
    if hardening.reserve:
        settings |= {"systemReserved": _RESERVED, "kubeReserved": _RESERVED, "podPidsLimit": _PIDS_OF_A_POD}
    return settings


def policy_texts(hardening: Hardening) -> dict[str, str]:
    """By path. The keys for encryption are not among them, since a node makes those."""
    documents = {
        AUDIT: _audit_policy(hardening.audit),
        ADMISSION: _admission(hardening.pod_security or PRIVILEGED),
        AUTHENTICATION: {
            "apiVersion": "apiserver.config.k8s.io/v1beta1",
            "kind": "AuthenticationConfiguration",
            "jwt": [_issuer(hardening.oidc)] if hardening.oidc else [],
        },
    }
    return {PATHS[name]: json.dumps(each, indent=1, sort_keys=True) for name, each in documents.items()}


def _audit_policy(audit: bool | Mapping[str, Any] | None) -> Mapping[str, Any]:
    if isinstance(audit, Mapping):
        return audit
    rules = _AUDIT_RULES if audit else [{"level": "None"}]
    return {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}


def _admission(level: str) -> Record:
    pod_security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": level},
        "exemptions": {"namespaces": ["kube-system"]},
    }
    plugins = [{"name": "PodSecurity", "configuration": pod_security}]
    return {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}


def _issuer(oidc: Mapping[str, Any]) -> Record:
    """Names have no prefix, so that `access` takes them as they are. None may then pass for one of Kubernetes' own."""
    is_free = " && ".join(f"!name.startsWith('{each}')" for each in RESERVED_PREFIXES)
    rule = f"!(user.username in {list(RESERVED_USERS)}) && ([user.username] + user.groups).all(name, {is_free})"
    issuer = {"url": oidc["issuer_url"], "audiences": [oidc["client_id"]]}
    return {
        "issuer": issuer | ({"certificateAuthority": oidc["ca"]} if oidc["ca"] else {}),
        "claimMappings": {each: {"claim": oidc[f"{each}_claim"], "prefix": ""} for each in ("username", "groups")},
        "userValidationRules": [
            {"expression": rule, "message": "the token has a name that Kubernetes keeps for itself"}
        ],
    }
