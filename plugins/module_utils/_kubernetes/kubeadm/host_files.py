# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The files and services of a node, beside kubeadm's own."""

from __future__ import annotations

import json
from ipaddress import IPv4Address

from ..._model.pods import pod_range
from ..._model.snapshot import Record
from ..._model.versions import UPSTREAM_CONTAINERD, least_containerd
from ..._node.control_plane import PKI
from ..._spec.host import ContainerdSpec
from ..cluster import Cluster, Machine
from .config import etcd_folder, init_config, joined_with, kubelet_flags, own_destinations

_EVERY_NODE = {
    "/etc/modules-load.d/capo.conf": "overlay\nbr_netfilter\n",
    # Its name comes after those that start with a number, and after /etc/sysctl.conf, which is read as 99-sysctl.conf.
    "/etc/sysctl.d/zz-capo.conf": "net.ipv4.ip_forward = 1\n-net.bridge.bridge-nf-call-iptables = 1\n",
}
_NO_SWAP = {"/etc/systemd/system/kubelet.service.d/30-capo-swap.conf": "[Service]\nExecStartPre=-/sbin/swapoff -a\n"}
_ROUTES_UNIT = """\
[Unit]
Description=Routes between Kubernetes pods
Wants=network-online.target
After=network-online.target
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2
ExecStartPre=ip -batch /etc/capo/routes
ExecStart=sh /etc/capo/keep-routes

[Install]
WantedBy=multi-user.target
"""
# A link that loses its address loses its routes, and a firewall that is reloaded loses the rule.
_KEEP_ROUTES = """\
wanted=$(wc -l </etc/capo/routes)
while :; do
    held=$(ip -4 route show root {pods} proto kernel | grep -c -e via -e unreachable)
    [ "$held" -ge "$wanted" ] || ip -force -batch /etc/capo/routes 2>/dev/null
    read -r forwarding </proc/sys/net/ipv4/ip_forward
    [ "$forwarding" = 1 ] || echo 1 >/proc/sys/net/ipv4/ip_forward
    iptables -w -t nat -C {masquerade} 2>/dev/null || iptables -w -t nat -A {masquerade}
    sleep 2
done
"""
# Multicast, so that no node has to know its peers. A node gives the address up as soon as its API server is not ready.
_KEEPALIVED = """\
global_defs {{
    enable_script_security
    script_user root
}}
vrrp_script api_server {{
    script "/usr/bin/curl -sfk --noproxy * --cert {client}.crt --key {client}.key https://127.0.0.1:{port}/readyz"
    interval 1
    timeout 5
    fall 2
    init_fail
}}
vrrp_instance api {{
    state BACKUP
    nopreempt
    interface {interface}
    virtual_router_id {router}
    virtual_ipaddress {{
        {address}/32
    }}
    track_script {{
        api_server
    }}
}}
"""


def preparation(cluster: Cluster, machine: Machine, version: str, interface: str) -> Record:
    """The arguments of a node's `prepare`."""
    allows_swap = cluster.spec.kubelet_setting("failSwapOn", machine.settings) is False
    files = _EVERY_NODE | ({} if allows_swap else _NO_SWAP)
    packages, plugins, services = {"iptables": "iptables", "conntrack": "conntrack"}, ["loopback"], []
    if cluster.routed:
        files |= _routed(cluster, machine, interface)
        plugins += ["ptp", "host-local", "portmap"]
        services.append("capo-routes")
    if cluster.has_vip and machine.is_control_plane:
        files["/etc/keepalived/keepalived.conf"] = _keepalived(cluster, interface)
        packages |= {"keepalived": "keepalived", "curl": "curl"}
        services.insert(0, "keepalived")  # no route can be set through an old VIP until that is let go
    return {
        "version": version,
        "download_url": cluster.spec.download_url,
        "programs": machine.programs,
        "packages": packages,
        "plugins": plugins,
        "config": init_config(cluster, machine, version),
        "files": files,
        "services": services,
        "etcd_folder": etcd_folder(cluster),
        "settings": for_the_node(cluster, cluster.host_settings(machine)),
        "containerd": containerd_wish(cluster, least_containerd(version), undoing=False),
        "kubelet_flags": kubelet_flags(joined_with(cluster, machine, "systemd")),
    }


def for_the_node(cluster: Cluster, settings: Record) -> Record:
    if not (proxy := settings.get("proxy")):
        return settings
    return settings | {"proxy": proxy | {"no_proxy": [*proxy["no_proxy"], *own_destinations(cluster)]}}


def containerd_wish(cluster: Cluster, least: str, *, undoing: bool) -> Record:
    given = cluster.spec.containerd or ContainerdSpec()
    wish = {"version": given.version, "download_url": given.download_url, "keeps_its_build": not undoing}
    return wish | {"least": least, "otherwise": UPSTREAM_CONTAINERD}


def _routed(cluster: Cluster, machine: Machine, interface: str) -> dict[str, str]:
    own = pod_range(cluster.subnet, cluster.pods, IPv4Address(machine.address))
    # The kernel refuses a route through an address that the node holds.
    local = set(machine.addresses)
    if cluster.has_vip:
        local.add(cluster.private_address)
    # systemd-networkd removes the routes that it does not know, but for the kernel's.
    routes = [f"route replace unreachable {cluster.pods} proto kernel"]
    routes += [
        f"route replace {pod_range(cluster.subnet, cluster.pods, peer)} via {peer} dev {interface} onlink proto kernel"
        for peer in cluster.subnet.hosts()
        if str(peer) not in local
    ]
    addresses = {"type": "host-local", "ranges": [[{"subnet": str(own)}]], "routes": [{"dst": "0.0.0.0/0"}]}
    plugins = [
        {"type": "ptp", "mtu": cluster.mtu, "ipam": addresses | {"dataDir": "/run/capo/addresses"}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    masquerade = f"POSTROUTING -s {own} ! -d {cluster.pods} -j MASQUERADE"
    return {
        "/etc/capo/routes": "\n".join(routes) + "\n",
        "/etc/systemd/system/capo-routes.service": _ROUTES_UNIT,
        "/etc/capo/keep-routes": _KEEP_ROUTES.format(pods=cluster.pods, masquerade=masquerade),
        "/etc/cni/net.d/10-capo.conflist": json.dumps({"cniVersion": "0.4.0", "name": "routed", "plugins": plugins}),
    }


def _keepalived(cluster: Cluster, interface: str) -> str:
    address = IPv4Address(cluster.private_address)
    return _KEEPALIVED.format(
        client=f"{PKI}/apiserver-kubelet-client",
        port=cluster.port,
        interface=interface,
        router=int(address) % 255 + 1,  # clusters on one network differ in their address
        address=address,
    )
