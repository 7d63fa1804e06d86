# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the files, folders and URLs of add-ons, on the controller."""

from __future__ import annotations

import itertools
import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any

from ansible.module_utils.urls import open_url

from ..._spec.limits import MIB, load_json
from ..yaml_text import top_level_keys

LARGEST = 50 * MIB
MOST_FILES = 10_000
_ENDINGS = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class OutOfReach(ValueError):
    """The definition may well be right, so this must not hold up a repair."""


def read_manifests(sources: Iterable[str | Mapping[str, Any]]) -> str:
    """Raises ValueError with the cause."""
    texts, size = [], 0
    for source in sources:
        if not isinstance(source, str):
            texts.append(f"---\n{json.dumps(source, default=str, ensure_ascii=False)}\n")
            continue
        found = []
        for name, content in _contents(source):
            if (size := size + len(content)) > LARGEST:
                raise ValueError(f"with {name}, the add-on is larger than {LARGEST // MIB} MiB")
            found += _documents(name, content)
        if not found:
            raise ValueError(f"{shown_source(source)} holds no manifest")
        texts += found
    return "".join(texts)


def _documents(name: str, content: bytes) -> list[str]:
    try:
        text = content.decode("utf-8-sig")
        if name.lower().endswith(".json"):  # its tabs are no YAML
            text = json.dumps(load_json(text), ensure_ascii=False)
        documents = top_level_keys(text)
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text") from None
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
    for number, keys in enumerate(documents, 1):
        if not {"apiVersion", "kind"} <= (keys or set()):
            raise ValueError(f"document {number} of {name} is no Kubernetes object: it needs apiVersion and kind")
    return [f"---\n{text}\n"] if documents else []


def download(url: str, username: str | None = None, password: str | None = None) -> bytes:
    """One byte past the limit at most."""
    try:
        login = {"url_username": username, "url_password": password, "force_basic_auth": True} if username else {}
        return open_url(url, timeout=60, unredirected_headers=["authorization"] if login else None, **login).read(
            LARGEST + 1
        )
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "reason", type(error).__name__)
        raise OutOfReach(f"cannot read {shown_source(url)}: {cause}") from None


def files_among(folder: Path, entries: Iterable[Path]) -> list[Path]:
    if len(found := list(itertools.islice(entries, MOST_FILES + 1))) > MOST_FILES:
        raise ValueError(f"{folder} holds more than {MOST_FILES} files")
    return sorted(each for each in found if each.is_file())


def _contents(source: str) -> Iterator[tuple[str, bytes]]:
    if re.match("https?://", source):
        yield shown_source(source), download(source)
        return
    path = Path(source).expanduser().absolute()
    if (path.name in _KUSTOMIZATIONS and path.is_file()) or any((path / each).is_file() for each in _KUSTOMIZATIONS):
        yield str(path), _kustomized(path if path.is_dir() else path.parent)
        return
    try:
        in_folder = (each for each in path.glob("[!.]*") if each.suffix.lower() in _ENDINGS)
        for file in files_among(path, in_folder) if path.is_dir() else [path]:
            with file.open("rb") as content:
                yield str(file), content.read(LARGEST + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _kustomized(folder: Path) -> bytes:
    command = next((each for each in (["kustomize", "build"], ["kubectl", "kustomize"]) if shutil.which(each[0])), None)
    if not command:
        raise OutOfReach(f"{folder} needs the program kustomize or kubectl on the controller, and neither is on PATH")
    done = subprocess.run([*command, str(folder)], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        said = re.sub(r"https?://[^\s\"']+", lambda found: shown_source(found[0]), done.stderr.decode(errors="replace"))
        raise ValueError(f"kustomize cannot build {folder}: {said.strip()}")
    return done.stdout


def shown_source(source: str) -> str:
    """A URL's login and query may be secrets."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", source) if "://" in source else str(Path(source).expanduser().absolute())
