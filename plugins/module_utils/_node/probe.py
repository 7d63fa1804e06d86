# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tries the network from inside a pod. The pod holds nothing but /pause, so a thread enters its namespace instead."""

from __future__ import annotations

import ctypes
import http.client
import json
import os
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from .containers import process_of
from .system import StepFailed, attempt, read, run, write

CONTAINER = "pause"
CLAIM = "/claim"
_TIMEOUT = 2
_PROXY_SECONDS = 10
_PROXY_HEALTH_PORT = 10256
# Linux's own numbers, for which Python 3.9 has no names.
_CLONE_NEWNET, _IP_MTU_DISCOVER, _IP_PMTUDISC_DO, _IP_MTU = 0x40000000, 10, 2, 14
_IP_AND_ICMP_HEADERS = 28


def pause_image() -> str:
    """The one that containerd needs for every pod anyway."""
    found = re.search(r"""(?m)^\s*sandbox(?:_image)? = ["']([^"']+)""", run("containerd", "config", "dump"))
    if not found:
        raise StepFailed("containerd's settings name no sandbox image.")
    return found[1]


def probe(pod: str | None, targets: list[dict[str, Any]]) -> list[str | None] | None:
    """For each target, why it did not answer. None if the pod does not run yet. With no pod, the node itself asks."""
    process = _await_container(pod) if pod else os.getpid()
    if not process:
        return None
    _await_proxy()
    with ThreadPoolExecutor(16) as pool:  # these threads end here, so none stays in the pod's namespace
        return list(pool.map(partial(_try, process), targets))


def answering(places: list[list[Any]]) -> list[list[Any]]:
    """Of these hosts and ports, the addresses and ports to which the node itself gets a connection."""

    def reached(place: list[Any]) -> list[Any] | None:
        try:
            with socket.create_connection(tuple(place), _TIMEOUT) as connection:
                return list(connection.getpeername()[:2])
        except OSError:
            return None

    with ThreadPoolExecutor(16) as pool:
        return [each for each in pool.map(reached, places) if each and not ip_address(each[0]).is_loopback]


def use_claim(pod: str, text: str | None) -> str:
    """Writes the text, if any, to the pod's claim. Returns what that then holds."""
    if not (process := _await_container(pod)):
        raise StepFailed(f"The pod {pod} does not run.")
    path = f"/proc/{process}/root{CLAIM}/probe"
    if text:
        write(path, text)
    return read(path)


def _await_container(pod: str) -> int | None:
    """The kubelet links a container's log as soon as that has started, and tells the API only a second later."""
    deadline = time.monotonic() + _TIMEOUT
    while not (logs := list(Path("/var/log/containers").glob(f"{pod}_kube-system_{CONTAINER}-*.log"))):
        if time.monotonic() > deadline:
            return None
        time.sleep(0.1)
    return process_of([each.stem.rpartition("-")[2] for each in logs])


def _await_proxy() -> None:
    """A kube-proxy that has just started counts as ready, while the rules that answer are still its predecessor's."""
    deadline = time.monotonic() + _PROXY_SECONDS
    while not _proxy_has_synced() and time.monotonic() < deadline:
        if attempt("pgrep", "-x", "kube-proxy").returncode:
            return
        time.sleep(0.2)


def _proxy_has_synced() -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", _PROXY_HEALTH_PORT, timeout=1)
    try:
        connection.request("GET", "/healthz")
        return not json.load(connection.getresponse())["lastUpdated"].startswith("0001")
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _try(process: int, target: dict[str, Any]) -> str | None:
    try:
        with Path(f"/proc/{process}/ns/net").open("rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter the pod's network")
        if target["kind"] == "dns":
            _resolve(Path(f"/proc/{process}/root/etc/resolv.conf").read_text(encoding="utf-8"), target["address"])
        elif target["kind"] == "tcp":
            socket.create_connection((target["address"], target["port"]), _TIMEOUT).close()
        else:
            _ping(target["address"], fill=target["kind"] == "mtu")
    except StepFailed as error:
        return str(error)
    except OSError as error:
        return error.strerror or "no answer"
    return None


def _resolve(resolv_conf: str, expected: str) -> None:
    """Asks the pod's own name server for the `kubernetes` Service."""
    server, domain = re.search(r"nameserver (\S+)", resolv_conf), re.search(r" (svc\.\S+)", resolv_conf)
    if not (server and domain):
        raise StepFailed("the kubelet gives pods no cluster DNS")
    name = f"kubernetes.default.{domain[1].rstrip('.')}"
    labels = b"".join(bytes([len(each)]) + each.encode() for each in name.split("."))
    # One question, with recursion, for an A record.
    query = os.urandom(2) + struct.pack("!5H", 0x100, 1, 0, 0, 0) + labels + struct.pack("!B2H", 0, 1, 1)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asking:
        asking.settimeout(_TIMEOUT)
        try:
            asking.connect((server[1], 53))
            asking.send(query)
            answer = asking.recv(1500)
        except OSError as error:
            raise StepFailed(f"{error.strerror or 'no answer'} from {server[1]}") from None
    if socket.inet_aton(expected) not in answer[len(query) :]:
        raise StepFailed(f"{server[1]} does not give {expected} for {name}")


def _ping(address: str, *, fill: bool) -> None:
    """With `fill`, the packet is as large as the pod believes that the path allows, and may not be split."""
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as pinging:
        pinging.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_DO)
        pinging.connect((address, 0))
        size = pinging.getsockopt(socket.IPPROTO_IP, _IP_MTU) if fill else 64
        identity = os.urandom(4)
        body = identity + bytes(size - _IP_AND_ICMP_HEADERS)
        # The sum of an echo request, whose other words are all zero.
        total = 0x0800 + sum(struct.unpack("!2H", identity))
        pinging.send(struct.pack("!2H", 0x0800, 0xFFFF - total % 0xFFFF) + body)
        deadline = time.monotonic() + _TIMEOUT
        while (left := deadline - time.monotonic()) > 0:
            pinging.settimeout(left)
            try:
                packet = pinging.recv(65535)
            except socket.timeout:  # noqa: UP041 (on Python 3.9 it is no TimeoutError)
                break
            reply = packet[(packet[0] & 0x0F) * 4 :]
            if reply[0] == 0 and reply[4:] == body:
                return
    raise StepFailed(f"no answer to a packet of {size} bytes" if fill else "no answer")
