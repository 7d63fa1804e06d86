"""The role capo_cluster's argument specs and defaults, written from the options' declarations by `make generate`."""

from copy import deepcopy
from pathlib import Path

import yaml
from ansible_collections.capo.infra.plugins.module_utils._spec.modules import OS_CAPO_KUBERNETES, OS_CAPO_PLAN
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import DESTROY_VARIABLES, PREFIX, VARIABLES

ROLE = Path(__file__).resolve().parents[2] / "roles/capo_cluster"
HEADER = "---\n# Written by `make generate` from the declarations in plugins/. A blank value means unset.\n"
TYPE_NAMES = {"bool": "a boolean", "int": "a whole number", "list": "a list", "dict": "a mapping"}
ENTRY_POINTS = {
    "main": ("Build a cluster, or bring it in line with its definition", "It never replaces a machine."),
    "rolling_update": (
        "Replace outdated machines, upgrade Kubernetes and renew its certificates",
        "The bastion goes first, then the control plane one at a time, then the workers.",
    ),
    "patch": (
        "Upgrade the distribution's packages, and drain and reboot the machines that need it",
        "It needs C(kubernetes), and moves neither that nor containerd.",
    ),
    "status": ("Show the cluster", "Given the whole definition, it also shows all that is missing or outdated."),
    "verify": ("Try all that a cluster's Kubernetes should be able to do", "It needs C(kubernetes)."),
    "kubeconfig": (
        "Write a login to a cluster's Kubernetes for a person",
        "It needs C(kubernetes), C(capo_login_user) and C(capo_login_dest).",
    ),
    "backup": ("Write a backup of a cluster's Kubernetes", "It needs C(kubernetes), and C(backups) or C(backup_path)."),
    "maintain": (
        "Heal, scale, renew certificates, defragment etcd and back up, in one pass",
        "It needs C(kubernetes), and is made to run every minute or few.",
    ),
    "rehearse": (
        "Try a backup and an upgrade on a throwaway copy",
        "It needs C(kubernetes), and C(backups) or C(backup_path).",
    ),
    "restore": ("Bring a cluster's Kubernetes back from a backup", "It first makes whatever the cloud lacks."),
    "destroy": ("Remove a cluster", "Kept volumes stay unless they are purged."),
}
WHY_RAW = (
    "Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank "
    "answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys."
)


class Dumper(yaml.SafeDumper):
    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)  # as ansible-lint wants lists


def _variable(name, declared):
    kind, description = declared.type, list(declared.description)
    if kind.name in TYPE_NAMES:
        keys = f" with the keys of O(capo.infra.os_capo_plan#module:{name})" * (
            bool(kind.suboptions) and name in OS_CAPO_PLAN
        )
        description.append(f"It is {TYPE_NAMES[kind.name]}{keys}.")
    takes_a_blank = kind.name == "str" and declared.default is None
    entry = {"description": description, "type": "str" if takes_a_blank else "raw"}
    if declared.required:
        entry["required"] = True
    elif _default(declared) is not None:
        entry["default"] = _default(declared)
    return entry


def _default(declared):
    return None if declared.default == () else declared.default


def files():
    """Each file's text, by its path."""
    options = {PREFIX + name: _variable(name, declared) for name, declared in VARIABLES.items()}
    for_destroy = {PREFIX + name: _variable(name, VARIABLES[name]) for name in DESTROY_VARIABLES}
    of_a_login = {
        f"capo_{name}": _variable(name, OS_CAPO_KUBERNETES[name])
        for name in ("login_user", "login_dest", "login_hours")
    }
    # Without the copy, YAML would give each variable an anchor.
    own_options = {"destroy": for_destroy, "kubeconfig": deepcopy(options) | of_a_login}
    specs = {
        entry: {
            "short_description": title,
            "description": [text, WHY_RAW],
            "author": "capo.infra contributors (@capo-infra)",
            "options": own_options.get(entry, options),
        }
        for entry, (title, text) in ENTRY_POINTS.items()
    }
    defaults = {PREFIX + name: _default(declared) for name, declared in VARIABLES.items() if not declared.required}
    return {
        ROLE / "meta/argument_specs.yml": HEADER
        + yaml.dump({"argument_specs": specs}, Dumper=Dumper, sort_keys=False, width=110),
        ROLE / "defaults/main.yml": HEADER + yaml.safe_dump(defaults, sort_keys=False).replace(": null", ":"),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
