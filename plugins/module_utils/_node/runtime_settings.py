# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""containerd's settings. An image's own are kept, and only what is needed is added to them."""

from __future__ import annotations

import base64
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .runtime import own_arguments, restart_containerd
from .system import MARK, StepFailed, attempt, mode_of, read, run, write
from .toml_lines import Table, value_of, with_value, without_table

_USUAL_FILE, _USUAL_HOSTS = "/etc/containerd/config.toml", "/etc/containerd/certs.d"
_LOGINS = "/var/lib/capo/logins"  # the hosts whose login is ours, and a stored format: see docs/stored-format.md
# Every containerd reads this format. Network add-ons put their plugins where upstream looks, and Debian does not.
_OURS = f"""{MARK}version = 2
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
"""
_PLUGINS = {"1": "cri", "2": "io.containerd.grpc.v1.cri"}  # by the file's version
_IMAGES_PLUGIN = "io.containerd.cri.v1.images"
_UPSTREAM = ("registry.k8s.io/", "k8s.gcr.io/")


def _file() -> str:
    found = re.search(r"(?:--config|-c)[= ](\S+)", " ".join(own_arguments()))
    return found[1] if found else _USUAL_FILE


def provide_settings() -> None:
    """Before the distribution's package brings its own."""
    if not (shutil.which("containerd") or Path(_USUAL_FILE).exists()):
        write(_USUAL_FILE, _OURS)


def effective_settings() -> str:
    """With all defaults and imports."""
    settings = run("containerd", *own_arguments(), "config", "dump")
    if re.search(r"(?m)^disabled_plugins = .*\bcri\b", settings):
        raise StepFailed(f"The image's {_file()} disables the plugin cri, which Kubernetes needs.")
    return settings


def cgroup_driver() -> str:
    return "systemd" if "SystemdCgroup = true" in effective_settings() else "cgroupfs"


def plugin_folder() -> Path:
    found = re.search(r"""bin_dirs? = \[?["'](/[^"']+)""", effective_settings())
    return Path(found[1] if found else "/opt/cni/bin")


def _plugin(text: str) -> Table:
    return "plugins", _PLUGINS.get(value_of(text, (), "version") or "1", _IMAGES_PLUGIN)


def _pause_setting(text: str) -> tuple[Table, str]:
    table = _plugin(text)
    return ((*table, "pinned_images"), "sandbox") if table[1] == _IMAGES_PLUGIN else (table, "sandbox_image")


def _hosts_folder(text: str) -> str:
    return (value_of(text, (*_plugin(text), "registry"), "config_path") or "").partition(":")[0]


def _login_table(text: str, host: str) -> Table:
    return (*_plugin(text), "registry", "configs", host, "auth")


def _text() -> str:
    return read(_file()) or "version = 2\n"


def set_pause_image(image: str) -> None:
    """An image's own choice stays. containerd's default will not do where images come from a mirror."""
    text, effective = _text(), effective_settings()
    is_default = value_of(text, *_pause_setting(text)) is None
    is_upstreams = (value_of(effective, *_pause_setting(effective)) or "").startswith(_UPSTREAM)
    if text.startswith(MARK) or (is_default and is_upstreams and not image.startswith(_UPSTREAM)):
        _write(with_value(text, *_pause_setting(text), image), {"the pause image": image})


def set_registries(registries: dict[str, Any] | None) -> None:
    """Restarts containerd, and puts its settings back if it does not take them."""
    mirrors, logins = (registries["mirrors"], registries["logins"]) if registries else ({}, {})
    old, mode, ours = read(_file()), mode_of(_file()), read(_LOGINS).split()
    text, folder, expected = _text(), _hosts_folder(effective_settings()), {}
    for host in ours:
        text = without_table(text, _login_table(text, host))
    if mirrors and not _hosts_folder(text) and folder in ("", _USUAL_HOSTS):  # not every release heeds its own default
        text = with_value(text, (*_plugin(text), "registry"), "config_path", _USUAL_HOSTS)
        expected["the folder of its mirrors"] = _USUAL_HOSTS
    for host, login in logins.items():
        if without_table(text, _login_table(text, host)).split() != text.split():
            raise StepFailed(f"The image's {_file()} has a login for {host}. Leave yours out, or remove that one.")
        expected[f"the login for {host}"] = secret = base64.b64encode(login.encode()).decode()
        text = with_value(text, _login_table(text, host), "auth", secret)
    _set_mirrors(Path(folder or _USUAL_HOSTS), mirrors)
    write(_LOGINS, "".join(f"{host}\n" for host in dict.fromkeys([*ours, *logins])))
    if ours or expected:
        _write(text, expected, private=bool(logins))
    try:
        restart_containerd()
    except StepFailed as failure:
        write(_file(), old, mode)
        restart_containerd()
        raise StepFailed(f"{failure}\nIt runs again, with the {_file()} that it had.") from None
    write(_LOGINS, "".join(f"{host}\n" for host in logins))


def _write(text: str, expected: dict[str, str], *, private: bool = False) -> None:
    """Only if containerd reads each of the `expected` values from it. Its own words might quote a login."""
    with tempfile.NamedTemporaryFile("w", dir=Path(_file()).parent if Path(_file()).exists() else "/run") as draft:
        draft.write(text)
        draft.flush()
        effective = attempt("containerd", f"--config={draft.name}", "config", "dump").stdout
    if lacking := [what for what, value in expected.items() if value not in effective]:
        raise StepFailed(
            f"containerd does not take {' or '.join(lacking)} from {_file()}, which is left as it is. See whether "
            "that file sets its plugin's table in one line, or imports another that sets it."
        )
    write(_file(), text, 0o600 if private else mode_of(_file()))


def _set_mirrors(folder: Path, mirrors: dict[str, list[str]]) -> None:
    wanted = {folder / name / "hosts.toml": urls for name, urls in mirrors.items()}
    ours = {each for each in folder.glob("*/hosts.toml") if read(str(each)).startswith(MARK)}
    if foreign := [str(each) for each in wanted if each.exists() and each not in ours]:
        raise StepFailed(f"The image has its own mirrors in {', '.join(foreign)}. Leave yours out, or remove those.")
    for path, urls in wanted.items():
        write(str(path), MARK + "".join(map(_mirror, urls)))
    for path in ours - wanted.keys():
        path.unlink()
        attempt("rmdir", str(path.parent))


def _mirror(url: str) -> str:
    is_whole = urlsplit(url).path.startswith("/v2/")  # as a project in Harbor is addressed
    return f'[host.{json.dumps(url)}]\ncapabilities = ["pull", "resolve"]\noverride_path = {json.dumps(is_whole)}\n'
