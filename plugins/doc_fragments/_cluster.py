# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  name:
    description:
      - Required. The cluster's name, of letters, digits, dots, dashes and underscores. It starts the name of each
        resource.
    type: str
  network:
    description:
      - A mapping. Give O(network.cidr) to have a network made, or O(network.network) or O(network.subnets) to use your
        own. An omitted key leaves things as they are.
    type: raw
    suboptions:
      cidr:
        description: One IPv4 CIDR, one IPv6 CIDR, or one of each. A subnet can be added later, but cannot change or go.
        type: list
        elements: str
      dns_nameservers:
        description: Name servers for the subnets that are made.
        type: list
        elements: str
      mtu:
        description: The MTU of the network that is made. By default Neutron chooses.
        type: int
      external_network:
        description:
          - A reference to the network for the router's gateway, or V(false) for no way out. By default the cloud's only
            external network.
        type: raw
      network:
        description: A reference to your own network. It is never changed or deleted.
        type: raw
      subnets:
        description:
          - References to your own subnets, at most one of each address family. By default those of O(network.network).
        type: list
        elements: raw
      router:
        description: A reference to your own router. Subnets that are made are attached to it, and no router is made.
        type: raw
  api:
    description:
      - A mapping for the Kubernetes API's endpoint, which is a load balancer, a reserved port (VIP), or the address of
        the one control-plane machine.
      - By default it is the machine's address if the control plane is known to have just one, and otherwise a VIP. Once
        in use, the kind cannot change.
    type: raw
    suboptions:
      load_balancer:
        description: Put an Octavia load balancer in front of the control plane.
        type: bool
      vip:
        description:
          - V(true) reserves a port whose address the control-plane machines may use; you run kube-vip or keepalived to
            hold it. V(false), with no load balancer, uses the one machine's address.
        type: bool
      floating_ip:
        description:
          - V(true), V(false), or an IPv4 address that the project holds. By default V(true) where the IPv4 subnet has a
            way out.
        type: raw
      fixed_ip:
        description: The endpoint's private address. It cannot change later.
        type: str
      port:
        description: The API's port; V(6443) for a new cluster.
        type: int
      additional_ports:
        description: Further TCP ports served like the API's. An empty list removes them.
        type: list
        elements: int
      allowed_cidrs:
        description:
          - Who may reach the API. The cluster's subnets, its router and its bastion are always added. An empty list, as
            in a new cluster, admits everyone.
        type: list
        elements: str
      provider:
        description: The Octavia provider. By default the cloud's. It cannot change later.
        type: str
      idle_timeout:
        description: Seconds for which the load balancer keeps a silent connection; V(3600) for a new listener.
        type: int
  security:
    description:
      - A mapping for the control plane's and the workers' security groups. When given, it is the whole truth, so a rule
        that it no longer asks for goes. Rules that others added stay.
      - The groups always admit the API's ports, etcd within the control plane, the kubelet between nodes, and node
        ports from the cluster's subnets, and let all traffic out.
    type: raw
    suboptions:
      managed:
        description: With V(false) the nodes get no group from the collection, and the other keys are refused.
        type: bool
        default: true
      cni:
        description: Open what this network plugin needs between nodes.
        type: str
        choices: [calico, cilium, flannel, none]
        default: none
      allow_all_in_cluster:
        description: Admit all traffic between nodes.
        type: bool
        default: false
      ssh_cidrs:
        description: Admit SSH to the nodes from these CIDRs. A bastion needs no entry.
        type: list
        elements: str
      rules:
        description:
          - Further rules. Each takes at most one of the three C(remote_*) keys; with none, it holds for any address.
        type: list
        elements: dict
        suboptions:
          description:
            description: Text that stands before the collection's mark.
            type: str
          roles:
            description: The groups that get the rule.
            type: list
            elements: str
            choices: [control_plane, worker]
            default: [control_plane, worker]
          direction:
            description: The direction of the traffic.
            type: str
            choices: [ingress, egress]
            default: ingress
          protocol:
            description: A name, such as V(tcp), V(udp) or V(icmp), or a number.
            type: str
            default: any
          port_range_min:
            description: The first port, or the ICMP type. Given alone, the only port.
            type: int
          port_range_max:
            description: The last port, or the ICMP code.
            type: int
          ether_type:
            description: By default what the prefix or protocol implies, or else each family of the cluster's subnets.
            type: str
            choices: [IPv4, IPv6]
          remote_ip_prefix:
            description: The CIDR at the other end.
            type: str
          remote_group:
            description: A reference to the security groups at the other end.
            type: raw
          remote_roles:
            description: The cluster's machines at the other end.
            type: list
            elements: str
            choices: [control_plane, worker, bastion]
  tags:
    description:
      - A list of tags for the cluster's network resources, load balancer and machines. If omitted, they stay as they
        are.
    type: raw
  protected:
    description:
      - Boolean. Stored in the cloud; while it is set, the cluster cannot be destroyed. If omitted, it stays as it is.
    type: raw
  prune:
    description:
      - Boolean, V(false) by default. Delete orphans, which are the ports, floating IPs and volumes of machines that
        have no server. Kept volumes are not orphans.
    type: raw
"""
