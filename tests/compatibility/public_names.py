"""Lists the names that playbooks can depend on, as Ansible itself reports them.

To record a release: python tests/compatibility/public_names.py COLLECTIONS_PATH > tests/compatibility/names/VERSION.txt
"""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
FOLDERS = {"module": "modules", "filter": "filter", "lookup": "lookup", "inventory": "inventory"}
MACHINE = {"id": "id", "index": 0, "availability_zone": "ZONE", "private_ip": "192.0.2.1", "floating_ip": None}
CLUSTER = {
    "name": "CLUSTER",
    "machines": [
        MACHINE | {"name": role, "role": role, "pool": "POOL", "ssh_user": "user"}
        for role in ("bastion", "control_plane", "worker")
    ],
}


def public_names(collections):
    root = Path(collections) / "ansible_collections/capo/infra"
    names = {f"playbook {path.stem}" for path in root.glob("playbooks/*.yml")}
    for kind, folder in FOLDERS.items():
        plugins = [path.stem for path in root.glob(f"plugins/{folder}/[a-z]*.py")]
        for name, page in _pages(collections, kind, plugins).items():
            names.add(f"{kind} {name}")
            names.update(_options(f"{kind} {name} option ", page["doc"].get("options")))
            names.update(_returned(f"{kind} {name} returns ", page["return"]))
    for name, page in _pages(collections, "role", [path.name for path in root.glob("roles/*")]).items():
        for entry, spec in page["entry_points"].items():
            names.update(_options(f"role {name} {entry} variable ", spec["options"]))
    for host in _hosts(collections):
        names.update(f"group {group}" for group in host["groups"])
        names.update(f"host variable {variable}" for variable in host["vars"])
    return names


def _run(collections, program, *arguments, **environment):
    environment = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(collections), **environment}
    command = [BIN / program, *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout


def _pages(collections, kind, names):
    pages = _run(collections, "ansible-doc", "--json", "-t", kind, *(f"capo.infra.{name}" for name in names))
    return {name.removeprefix("capo.infra."): page for name, page in json.loads(pages).items()}


def _options(prefix, options):
    for name, option in (options or {}).items():
        yield from (prefix + each for each in (name, *option.get("aliases", ())))
        yield from (f"{prefix}{name}={choice}" for choice in option.get("choices", ()))
        yield from _options(f"{prefix}{name}.", option.get("suboptions"))


def _returned(prefix, values):
    for name, value in (values or {}).items():
        yield prefix + name
        yield from _returned(f"{prefix}{name}.", value.get("contains"))


def _hosts(collections):
    arguments = json.dumps({"msg": "{{ cluster | capo.infra.cluster_hosts }}"})
    variables = json.dumps({"cluster": CLUSTER})
    output = _run(collections, "ansible", "localhost", "-m", "debug", "-a", arguments, "-e", variables)
    return json.loads(output.partition(b"=>")[2])["msg"]


if __name__ == "__main__":
    print("\n".join(sorted(public_names(sys.argv[1]))))
