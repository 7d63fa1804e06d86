# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps pods from the cloud's metadata service, which hands out the machine's user data."""

from __future__ import annotations

from pathlib import Path

from .system import attempt, control, run, write

# What the host itself sends never passes this chain.
_RULE = "PREROUTING -t raw -d 169.254.169.254 -j DROP"
_KEEP = f"iptables -w -C {_RULE} 2>/dev/null || iptables -w -I {_RULE}"
_SERVICE = "capo-metadata"
_UNIT_FILE = f"/etc/systemd/system/{_SERVICE}.service"
# A firewall that is reloaded loses the rule.
_UNIT = f"""\
[Unit]
Description=Keeps Kubernetes pods from the metadata service
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2
ExecStartPre=sh -c '{_KEEP}'
ExecStart=sh -c 'while sleep 5; do {_KEEP}; done'

[Install]
WantedBy=multi-user.target
"""


def set_block(blocked: bool) -> None:
    if blocked:
        write(_UNIT_FILE, _UNIT)
        run("systemctl", "enable", "--no-reload", _SERVICE)
        control("restart", _SERVICE)
    elif Path(_UNIT_FILE).exists():
        run("systemctl", "disable", "--now", _SERVICE)
        attempt("iptables", "-w", "-D", *_RULE.split())
        Path(_UNIT_FILE).unlink()


def is_blocked() -> bool:
    return not attempt("iptables", "-w", "-C", *_RULE.split()).returncode
