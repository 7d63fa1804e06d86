# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a hardened image does that can keep a node from working."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .system import attempt

_PROGRAM_FOLDERS = ("/usr/local/bin", "/usr/local/lib", "/opt/cni/bin", "/var/lib/dpkg", "/var/lib/containerd")
_IPTABLES_DROPS = re.compile(r"(?m)^-[PA] (INPUT|FORWARD) (?:-j )?(?:DROP|REJECT)")
_NFTABLES_DROPS = re.compile(r"hook (input|forward) .*policy drop")


def firewall() -> str | None:
    rules = _IPTABLES_DROPS.findall(attempt("iptables", "--list-rules").stdout)
    rules += _NFTABLES_DROPS.findall(attempt("nft", "list", "chains").stdout)
    if chains := sorted({each.lower() for each in rules}):
        what = f"The image's firewall drops packets in its {' and '.join(chains)} chain"
    elif not attempt("systemctl", "is-active", "firewalld").returncode:
        what = "The image runs the firewall firewalld"
    else:
        return None
    return f"{what}. Have it admit and forward all that comes from the nodes' subnet and from the pods."


def noexec() -> str | None:
    barred = [each for each in _PROGRAM_FOLDERS if Path(each).exists() and os.statvfs(each).f_flag & os.ST_NOEXEC]
    return f"The image has the mount option noexec on {', '.join(barred)}, where programs must run." if barred else None


def suspects() -> list[str]:
    return list(filter(None, (firewall(), noexec())))
