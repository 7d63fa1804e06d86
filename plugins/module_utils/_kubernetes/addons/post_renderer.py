# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A program for Helm: it passes a chart's objects on, with the replicas that an autoscaler has given them."""

from __future__ import annotations

import json
import re
import sys
from typing import Any


def keeping(text: str, replicas: dict[str, int]) -> str:
    """`replicas` are by kind and name. All else stays as it is written."""
    import yaml  # which openstacksdk brings

    def at(node: Any, *path: str) -> Any:
        for step in path:
            pairs = node.value if isinstance(node, yaml.MappingNode) else ()
            node = next((value for key, value in pairs if key.value == step), None)
        return node

    documents = []
    for document in re.split(r"(?m)^(?=---)", text):
        root = yaml.compose(document, yaml.SafeLoader)
        kind, name, count = at(root, "kind"), at(root, "metadata", "name"), at(root, "spec", "replicas")
        if kind and name and count and (key := f"{kind.value}/{name.value}") in replicas:
            documents.append(f"{document[: count.start_mark.index]}{replicas[key]}{document[count.end_mark.index :]}")
        else:
            documents.append(document)
    return "".join(documents)


if __name__ == "__main__":
    sys.stdout.write(keeping(sys.stdin.read(), json.loads(sys.argv[1])))
