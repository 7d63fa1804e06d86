# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Has the kubelet and the control plane's programs read their settings. None of them gets as far as to serve."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from .containers import programs_of
from .diagnosis import last_words
from .kubeadm import image_of
from .kubelet import as_document, image_flags
from .system import StepFailed, attempt, write

# The kubelet has no dry run. It checks all its settings before it finds that these two contradict each other.
_NO_LOCK_FILE = ("--exit-on-lock-contention", "--lock-file=")
_GOT_THAT_FAR = "no lock file specified"
_TIMED_OUT = 124


def try_settings(
    version: str, kubelet: str, of_its_pool: dict[str, Any], flags: list[str], components: dict[str, dict[str, str]]
) -> None:
    """`components` has the flags that the user gives each."""
    refusals = {"The kubelet": _try_kubelet(version, kubelet, of_its_pool, [*flags, *image_flags(version)])}
    refusals |= {name: _try_component(name, given) for name, given in components.items() if given}
    if lines := [f"{name} refuses its settings: {said}" for name, said in refusals.items() if said]:
        raise StepFailed("\n".join([*lines, "Nothing was stopped. Correct the definition and run again."]))


def _try_kubelet(version: str, config: str, of_its_pool: dict[str, Any], flags: list[str]) -> str | None:
    fetched = Path(f"/usr/local/bin/.kubelet-{version}")
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/config", config)
        write(f"{folder}/pool/pool.conf", as_document(of_its_pool))
        flags = [*flags, f"--config-dir={folder}/pool"] if of_its_pool else flags
        apart = (f"--root-dir={folder}", f"--cert-dir={folder}", f"--container-runtime-endpoint=unix://{folder}/none")
        program = str(fetched) if fetched.exists() else "kubelet"
        done = attempt("timeout", "30", program, f"--config={folder}/config", *flags, *apart, *_NO_LOCK_FILE)
    if done.returncode == _TIMED_OUT or _GOT_THAT_FAR in done.stderr or f"{folder}/none" in done.stderr:
        return None
    return last_words(done.stderr.splitlines())


def _try_component(name: str, flags: dict[str, str]) -> str | None:
    """Each parses all its flags before it prints its version."""
    with programs_of(image_of(name)) as folder:
        if not (folder / name).exists():
            return None
        done = attempt(str(folder / name), *(f"--{flag}={value}" for flag, value in flags.items()), "--version")
    return last_words(done.stderr.splitlines()) if done.returncode else None
