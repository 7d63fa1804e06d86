# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The phases of work on a Kubernetes that we manage. A plan lists them, and os_capo_kubernetes runs that list."""

from __future__ import annotations

from enum import StrEnum


class Phase(StrEnum):
    """In the order in which one call runs them. The values are the choices of the module's `actions`."""

    NOTE = "note"
    DEFRAGMENT = "defragment"
    STORE_BACKUP = "store"
    HARDEN = "harden"
    SIGN_KUBELETS = "kubelets"
    WRITE_FILES = "files"
    SET_UP_RUNTIME = "runtime"
    RENEW = "renew"
    CONFIGURE = "configure"
    CHECK_QUORUM = "check"
    RAISE_ETCD = "etcd"
    SET_VERSION = "upgrade"
    DRAIN = "drain"
    LEAVE = "leave"
    BACK_UP = "backup"
    REBOOT = "reboot"
    FENCE = "fence"
    RELEASE = "release"
    UPGRADE_IN_PLACE = "update"
    PATCH = "patch"
    FORGET = "forget"
    RESTORE = "restore"
    JOIN = "join"
    AUTHORIZE_KEYS = "keys"
    APPLY_BUILTINS = "builtins"
    APPLY_ADDONS = "addons"
    PROTECT = "protect"
    GATE = "ready"
    APPLY_POLICIES = "policies"
    BEGIN_ROTATION = "trust"
    RESTART_PODS = "pods"
    END_ROTATION = "rotate"
    AWAIT_COMPONENTS = "components"
    AWAIT_ADDONS = "workloads"
    VERIFY = "verify"
    FETCH_KUBECONFIG = "kubeconfig"
    WRITE_LOGIN = "login"


DESCRIPTIONS = {
    Phase.NOTE: "writes what a pass of the playbook C(maintain) has to remember, as its plan says",
    Phase.DEFRAGMENT: "defragments etcd, a member at a time and the leader last, and then clears NOSPACE",
    Phase.STORE_BACKUP: "writes a backup to the destination of C(backups), reads it back, and thins the older ones",
    Phase.HARDEN: "notes on the control plane how it is to be hardened, which later actions put in force",
    Phase.SIGN_KUBELETS: "gives the machines' kubelets new serving certificates from the cluster's authority",
    Phase.WRITE_FILES: "gives the machines the definition's C(files), and the collection's own",
    Phase.SET_UP_RUNTIME: "also gives them its C(proxy), C(trusted_cas) and C(registries), and restarts containerd",
    Phase.RENEW: "renews the machines' certificates, for the API's present names and address",
    Phase.CONFIGURE: "gives the cluster the definition's C(kubeadm_config), and brings CoreDNS and kube-proxy in line",
    Phase.CHECK_QUORUM: "waits until etcd could do without the machines",
    Phase.RAISE_ETCD: "gives their etcd the patch release that it needs before its next minor version",
    Phase.SET_VERSION: "makes new control-plane nodes join at the definition's version",
    Phase.DRAIN: "drains the machines' nodes",
    Phase.LEAVE: "stops their API servers and takes them out of etcd. The last member needs C(force) and V(backup)",
    Phase.BACK_UP: "writes C(backup_path), and implies V(store) where C(backups) is given",
    Phase.REBOOT: "has Nova reboot or start the machines, undrained, and waits until their kubelets report",
    Phase.FENCE: "saves their console logs, has Nova stop them, undrained, and lets their pods and volumes move",
    Phase.RELEASE: "lets the pods and volumes of servers that are gone move",
    Phase.UPGRADE_IN_PLACE: (
        "drains them, gives them the definition's version and the cluster's settings in place, and puts them through "
        "the gate"
    ),
    Phase.PATCH: "upgrades their distribution's packages, and drains and reboots those that need it",
    Phase.FORGET: "removes the Node objects and etcd members of servers that are gone",
    Phase.RESTORE: "starts the control plane anew from a backup",
    Phase.JOIN: "makes nodes of the machines or puts them back in service, and sets every node's labels and taints",
    Phase.AUTHORIZE_KEYS: "gives them the definition's C(ssh_authorized_keys)",
    Phase.APPLY_BUILTINS: "applies the built-in add-ons and C(access)",
    Phase.APPLY_ADDONS: "applies, prunes and removes the definition's add-ons",
    Phase.PROTECT: "stores the host keys that the cloud lacks, and has control-plane kubelets wait for their disks",
    Phase.GATE: "waits until a pod on each of the machines resolves a name, and reaches a Service and another node",
    Phase.APPLY_POLICIES: "restarts each API server whose policies differ, and encrypts or decrypts the Secrets",
    Phase.BEGIN_ROTATION: "starts what C(rotate) asks for, and has the control plane accept the new keys too",
    Phase.RESTART_PODS: "drains the machines for that rotation, and starts their other pods anew",
    Phase.END_ROTATION: "moves all over to the new keys, and drops the old ones",
    Phase.AWAIT_COMPONENTS: (
        "waits until the control plane's components, kube-proxy and CoreDNS have rolled, and spreads CoreDNS over two "
        "nodes"
    ),
    Phase.AWAIT_ADDONS: "waits until the add-ons' workloads are ready",
    Phase.VERIFY: "tries all that the cluster should be able to do, and returns C(checks)",
    Phase.FETCH_KUBECONFIG: "writes the kubeconfig, as V(join) does too",
    Phase.WRITE_LOGIN: "writes a kubeconfig for C(login_user)",
}
