# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What cloud-init made of a machine's user data."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from .system import attempt

_STATUS = Path("/run/cloud-init/status.json")
_CLOUD_CONFIG = Path("/var/lib/cloud/instance/cloud-config.txt")
_ABOUT_DISKS = re.compile("(?i)fail.*(filesystem|partition)")


def errors() -> list[str]:
    """A disk that could not be set up is only a warning to cloud-init."""
    stages = json.loads(_STATUS.read_text(encoding="utf-8"))["v1"].values() if _STATUS.exists() else ()
    found = []
    for stage in (each for each in stages if isinstance(each, dict)):
        found += stage.get("errors", [])
        found += filter(_ABOUT_DISKS.search, stage.get("recoverable_errors", {}).get("WARNING", ()))
    return [each.partition("\n")[0][:200] for each in found]


def wanted_mounts() -> dict[str, Any]:
    """cloud-init leaves a mount whose device is missing out of fstab, so its own settings are needed too."""
    listed = attempt("findmnt", "--fstab", "--json", "--output=SOURCE,TARGET,FSTYPE,OPTIONS").stdout
    rows = json.loads(listed or "{}").get("filesystems", ())
    return {
        "fstab": [[row["source"], row["target"], row["fstype"], row["options"]] for row in rows],
        "cloud_config": _CLOUD_CONFIG.read_text(encoding="utf-8") if _CLOUD_CONFIG.exists() else "",
    }


def unmounted(places: list[str]) -> list[str]:
    return [each for each in places if attempt("findmnt", "--mountpoint", os.path.realpath(each)).returncode]
