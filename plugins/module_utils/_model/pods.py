# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""With the routed pod network, a node's pod range follows from its address. So every route is known in advance."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv4Network

SMALLEST_NODE_RANGE = 26


_RESERVED_ADDRESSES = 3  # of a node's range: its first, its last and the gateway


def node_prefix(nodes: IPv4Network, pods: IPv4Network) -> int:
    return pods.prefixlen + 32 - nodes.prefixlen


def room_for_pods(nodes: IPv4Network, pods: IPv4Network) -> int:
    """On each node."""
    return 2 ** (32 - node_prefix(nodes, pods)) - _RESERVED_ADDRESSES


def pod_range(nodes: IPv4Network, pods: IPv4Network, node: IPv4Address) -> IPv4Network:
    """A stored format: nodes that were set up at different times must agree on it."""
    prefix = node_prefix(nodes, pods)
    return IPv4Network((int(pods[0]) + ((int(node) - int(nodes[0])) << (32 - prefix)), prefix))
