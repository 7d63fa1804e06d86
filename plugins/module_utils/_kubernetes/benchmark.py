# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Checks of the CIS Kubernetes Benchmark 1.12, by number, on what each node's programs really run with."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch

from .._model.hardening import AUDIT, ENCRYPTION
from .._model.observation import Fault
from .._model.snapshot import Record
from .._spec.fields import value_at
from .checks import Checks
from .cluster import Cluster
from .kubeadm.config import SECTIONS, etcd_folder
from .kubeadm.hardening import CIPHERS

_API, _MANAGER, _SCHEDULER, _KUBELET = "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"
_CIS, _RESERVE, _NEVER = "cis", "reserve", "never"


@dataclass(frozen=True)
class _Setting:
    """A check of one flag, or of one of the kubelet's settings. A value that is not set is empty."""

    number: str
    program: str
    name: str
    wants: str
    holds: Callable[[str], bool]
    claimed_with: str = _CIS


def _is(wanted: str) -> tuple[str, Callable[[str], bool]]:
    return f"is {wanted}", lambda value: value == wanted


def _at_least(least: int) -> tuple[str, Callable[[str], bool]]:
    return f"is {least} or more", lambda value: value.isdigit() and int(value) >= least


def _has(entry: str) -> tuple[str, Callable[[str], bool]]:
    return f"has {entry}", lambda value: entry in value.split(",")


_SET = ("is set", bool)
_STRONG = ("has only strong ciphers", lambda value: set(value.split(",")) <= set(CIPHERS))
_SETTINGS = (
    _Setting("1.2.1", _API, "anonymous-auth", *_is("false"), _NEVER),
    _Setting("1.2.5", _API, "kubelet-certificate-authority", *_SET),
    _Setting("1.2.7", _API, "authorization-mode", *_has("Node")),
    _Setting("1.2.8", _API, "authorization-mode", *_has("RBAC")),
    _Setting("1.2.14", _API, "enable-admission-plugins", *_has("NodeRestriction")),
    _Setting("1.2.15", _API, "profiling", *_is("false")),
    _Setting("1.2.16", _API, "audit-log-path", *_SET, AUDIT),
    _Setting("1.2.17", _API, "audit-log-maxage", *_at_least(30), AUDIT),
    _Setting("1.2.18", _API, "audit-log-maxbackup", *_at_least(10), AUDIT),
    _Setting("1.2.19", _API, "audit-log-maxsize", *_at_least(100), AUDIT),
    _Setting("1.2.27", _API, "encryption-provider-config", *_SET, ENCRYPTION),
    _Setting("1.2.29", _API, "tls-cipher-suites", *_STRONG),
    _Setting("1.2.30", _API, "service-account-extend-token-expiration", *_is("false"), _NEVER),
    _Setting("1.3.2", _MANAGER, "profiling", *_is("false")),
    _Setting("1.3.3", _MANAGER, "use-service-account-credentials", *_is("true")),
    _Setting("1.3.7", _MANAGER, "bind-address", *_is("127.0.0.1")),
    _Setting("1.4.1", _SCHEDULER, "profiling", *_is("false")),
    _Setting("1.4.2", _SCHEDULER, "bind-address", *_is("127.0.0.1")),
    _Setting("2.2", "etcd", "client-cert-auth", *_is("true")),
    _Setting("2.5", "etcd", "peer-client-cert-auth", *_is("true")),
    _Setting("4.2.1", _KUBELET, "authentication.anonymous.enabled", *_is("false")),
    _Setting("4.2.2", _KUBELET, "authorization.mode", *_is("Webhook")),
    _Setting("4.2.4", _KUBELET, "readOnlyPort", "is 0", lambda value: value in ("", "0")),
    _Setting("4.2.12", _KUBELET, "tlsCipherSuites", *_STRONG, _RESERVE),
    _Setting("4.2.13", _KUBELET, "podPidsLimit", *_at_least(1), _RESERVE),
)
# By number, the files that nobody but root may read.
_PRIVATE = {
    "1.1.1": "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "1.1.3": "/etc/kubernetes/manifests/kube-controller-manager.yaml",
    "1.1.5": "/etc/kubernetes/manifests/kube-scheduler.yaml",
    "1.1.7": "/etc/kubernetes/manifests/etcd.yaml",
    "1.1.13": "/etc/kubernetes/*admin.conf",
    "1.1.15": "/etc/kubernetes/scheduler.conf",
    "1.1.17": "/etc/kubernetes/controller-manager.conf",
    "1.1.21": "/etc/kubernetes/pki/*.key",
    "4.1.1": "*/kubelet.service*",
    "4.1.5": "/etc/kubernetes/kubelet.conf",
    "4.1.9": "/var/lib/kubelet/config.yaml",
}
_Row = tuple[str, str, list[Fault], bool]  # a number, what it wants, the faults, and whether we claim it


def hold_against_cis(checks: Checks, cluster: Cluster, found: Mapping[str, Record], stored_secret: str | None) -> None:
    """`found` is by machine, with its kubelet's settings. `stored_secret` is the start of one as etcd holds it."""
    claims = _claims(cluster)
    is_sealed = (stored_secret or "").startswith(tuple(f"k8s:enc:{each}:" for each in ("secretbox", "aescbc", "kms")))
    why = "holds a new Secret unencrypted" if stored_secret else "could not be tried with a Secret"
    silent = (name for name, each in found.items() if each["flags"] and not _audits(each))
    # A flag counts only if its file has an effect.
    idle = {
        ENCRYPTION: [] if is_sealed else [Fault("etcd", why)],
        AUDIT: [Fault(name, "logs no request") for name in silent],
    }
    rows = [*_of_the_settings(cluster, found, claims, idle), *_of_the_files(cluster, found, claimed=_CIS in claims)]
    rows.append(("1.2.28", "a new Secret is encrypted in etcd", idle[ENCRYPTION], ENCRYPTION in claims))
    rows.append(("3.2.1", "an audit policy logs requests", idle[AUDIT], AUDIT in claims))
    for number, wants, faults, claimed in sorted(rows, key=lambda row: tuple(map(int, row[0].split(".")))):
        checks.hold_against(f"CIS-{number}", wants, faults, claimed=claimed)


def _claims(cluster: Cluster) -> set[str]:
    hardening = cluster.hardening
    files = {each for each in cluster.spec.policy_files(hardening) if getattr(hardening, each)}
    return files | {
        name for name, is_on in ((_CIS, hardening.cis), (_RESERVE, hardening.cis and hardening.reserve)) if is_on
    }


def _audits(found: Record) -> bool:
    """A policy that is turned off logs nothing, whatever its old log holds."""
    levels = found["audit_policy"].replace('"', "").split("level:")[1:]
    return found["audits"] and any(not each.strip().startswith("None") for each in levels)


def _of_the_settings(
    cluster: Cluster, found: Mapping[str, Record], claims: set[str], idle: Mapping[str, list[Fault]]
) -> Iterator[_Row]:
    for check in _SETTINGS:
        name, faults = check.name if check.program == _KUBELET else f"--{check.name}", []
        for machine, each in found.items():
            if (value := _value_of(check, each)) is not None and not check.holds(value):
                faults.append(
                    Fault(machine, f"runs its {check.program} with {f'{name}={value}' if value else f'no {name}'}")
                )
        claimed = check.claimed_with in claims and not _is_the_users(cluster, check)
        yield (
            check.number,
            f"{name} of {check.program} {check.wants}",
            faults or idle.get(check.claimed_with, []),
            claimed,
        )


def _value_of(check: _Setting, found: Record) -> str | None:
    """None where the node does not run that program."""
    if check.program != _KUBELET:
        return found["flags"][check.program].get(check.name, "") if found["flags"] else None
    value = value_at(found["kubelet"], check.name)
    if isinstance(value, list):
        return ",".join(value)
    return "" if value is None else json.dumps(value).strip('"')


def _is_the_users(cluster: Cluster, check: _Setting) -> bool:
    spec = cluster.spec
    if check.program == _KUBELET:
        return any(spec.kubelet_setting(check.name, each.settings) is not None for each in cluster.machines) or any(
            value_at(each.settings and each.settings.kubelet, check.name) is not None for each in cluster.machines
        )
    given = spec.flag_names(f"{SECTIONS[check.program]}.extraArgs")
    is_replaced = {
        "authorization-mode": "authorization-config" in given,
        "kubelet-certificate-authority": spec.has_own_kubelet_certificates,
    }
    return check.name in given or is_replaced.get(check.name, False)


def _of_the_files(cluster: Cluster, found: Mapping[str, Record], *, claimed: bool) -> Iterator[_Row]:
    files = [
        (machine, path, owner, mode) for machine, held in found.items() for path, (owner, mode) in held["files"].items()
    ]
    for number, pattern in _PRIVATE.items():
        loose = (
            (machine, path, mode) for machine, path, _owner, mode in files if fnmatch(path, pattern) and mode & 0o177
        )
        faults = [Fault(machine, f"has {path} with the mode {mode:04o}") for machine, path, mode in loose]
        yield number, f"{pattern} has the mode 0600", faults, claimed
    folders = [each for each in files if each[1] == etcd_folder(cluster).rstrip("/")]
    faults = [
        Fault(machine, f"has {path} with the mode {mode:04o}")
        for machine, path, _owner, mode in folders
        if mode & 0o077
    ]
    yield "1.1.11", "etcd's folder has the mode 0700", faults, claimed
    faults = [
        Fault(machine, f"has {path} owned by {owner}")
        for machine, path, owner, _mode in folders
        if owner != "etcd:etcd"
    ]
    yield "1.1.12", "etcd's folder belongs to the user etcd", faults, claimed
