# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A kubelet's flags, and the settings that it has from its pool."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from .system import mode_of, numbers, read, write

POOL_FOLDER = "/etc/capo/kubelet.d"
IMAGE_FLAGS = "/etc/default/kubelet"
_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
KUBEADMS_FLAGS = (
    "container-runtime-endpoint",
    "pod-infra-container-image",
    "hostname-override",
    "register-with-taints",
)
# Most images of Cluster API set it. It has no effect any more, and from this version on the kubelet exits on it.
_PAUSE_FLAG, _PAUSE_FLAG_ENDS = re.compile(r"""--pod-infra-container-image[= ][^\s"']*"""), (1, 35)


def _usable(text: str, version: str) -> str:
    return _PAUSE_FLAG.sub("", text) if numbers(version) >= _PAUSE_FLAG_ENDS else text


def _flags_in(text: str) -> list[str]:
    values = re.findall(r"(?m)^\s*KUBELET_\w+_ARGS=(.*)", text.replace("\\\n", " "))
    return [word.replace('"', "").replace("'", "") for word in "".join(values[-1:]).strip().strip("\"'").split()]


def _name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def kubelet_flags() -> list[str]:
    """Those that kubeadm or we gave it."""
    return _flags_in(read(_FLAGS))


def image_flags(version: str) -> list[str]:
    """As they will be for that version."""
    return _flags_in(_usable(read(IMAGE_FLAGS), version))


def drop_removed_flags(version: str) -> None:
    if (text := _usable(read(IMAGE_FLAGS), version)) != read(IMAGE_FLAGS):
        write(IMAGE_FLAGS, text, mode_of(IMAGE_FLAGS))


def set_flags(flags: list[str], version: str) -> None:
    """It counts from the kubelet's next start. kubeadm writes the flags only at a join."""
    names = set(KUBEADMS_FLAGS) - set(map(_name_of, flags))
    kept = [each for each in kubelet_flags() if _name_of(each) in names]
    if Path(pool_file([])).exists() and not any(each.startswith("--config-dir=") for each in flags):
        kept.append(f"--config-dir={Path(pool_file([])).parent}")  # the definition omits the pool's, so they stay
    words = " ".join([*_usable(" ".join(kept), version).split(), *flags])
    write(_FLAGS, f'KUBELET_KUBEADM_ARGS="{words}"\n')
    drop_removed_flags(version)


def pool_file(flags: list[str]) -> str:
    """The kubelet reads only the last folder that it is given."""
    folders = re.findall(r"--config-dir[= ](\S+)", " ".join([*flags, *_flags_in(read(IMAGE_FLAGS))]))
    return f"{folders[-1] if folders else POOL_FOLDER}/90-capo-pool.conf"


def set_pool_settings(settings: dict[str, Any] | None, flags: list[str]) -> None:
    Path(POOL_FOLDER).mkdir(parents=True, exist_ok=True)
    if settings:
        write(pool_file(flags), as_document(settings), 0o600)
    else:
        Path(pool_file(flags)).unlink(missing_ok=True)


def as_document(settings: dict[str, Any]) -> str:
    return json.dumps({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", **settings})
