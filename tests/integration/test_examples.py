"""Runs each module's EXAMPLES as they stand, and holds what they return against its RETURN."""

import importlib
import json

import pytest
import yaml
from support.driver import KEY, ROOT, SMALL

# Their examples need a real cluster. tests/clusters calls those modules.
MODULES = sorted(
    {path.stem for path in ROOT.glob("plugins/modules/os_*.py")} - {"os_capo_kubernetes", "os_capo_rehearsal"}
)
TYPES = {"str": str, "int": int, "float": (int, float), "bool": bool, "list": list, "dict": dict}
ANSIBLE_KEYS = {"changed", "failed", "warnings", "invocation", "diff"}
# These have the keys of another module's result too, and document only their own.
BORROWED = {"bastion": ("os_capo_instance", "machine"), "clusters": ("os_capo_cluster", "cluster")}
LEFT_STANDING = {
    "os_capo_instance": ["gateway"],
    "os_capo_info": ["demo-worker-0"],
    "os_capo_adopt": ["prod-md-0-b4v9q"],
}


def text_of(module, section):
    source = importlib.import_module(f"ansible_collections.capo.infra.plugins.modules.{module}")
    return yaml.safe_load(getattr(source, section))


def register_calls(tasks, module, names):
    for task in tasks:
        if f"capo.infra.{module}" in task:
            names.append(task.setdefault("register", f"result_{len(names)}"))
        register_calls([*task.get("block", ()), *task.get("always", ())], module, names)
    return names


def check_against(documented, records, where):
    assert {key for record in records for key in record} == documented.keys(), where
    for key, entry in documented.items():
        values = [record[key] for record in records if record.get(key) is not None]
        assert all(isinstance(value, TYPES[entry["type"]]) for value in values), f"{where}.{key}"
        inner = [item for value in values for item in (value if entry["type"] == "list" else [value])]
        if inner and "contains" in entry:
            check_against(entry["contains"], inner, f"{where}.{key}")


@pytest.mark.parametrize(
    "module", [pytest.param(each, marks=[pytest.mark.variation] * (each != "os_capo_info")) for each in MODULES]
)
def test_examples_run_and_return_what_is_documented(op, module, tmp_path):
    if module in ("os_capo_instance", "os_capo_cluster"):
        op.network("office", "10.9.0.0/24")
    if module == "os_capo_adopt":
        op.server_by_hand("prod-md-0-b4v9q", op.network()[0])
    elif module not in ("os_capo_cluster", "os_capo_plan"):
        op.cluster(name="demo", network={"cidr": "10.6.0.0/24"}, control_plane_size=0)
    if module == "os_capo_info":
        op.pool(cluster="demo", name="worker", role="worker", size=1, template=SMALL)
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_ed25519.pub").write_text(KEY)
    clouds, saved = tmp_path / "clouds.yaml", tmp_path / "results.json"
    clouds.write_text(json.dumps({"clouds": {"mycloud": {"auth": op.project.auth}}}))
    tasks = text_of(module, "EXAMPLES")
    names = ", ".join(register_calls(tasks, module, []))
    save = {"content": f"{{{{ [{names}] | to_json }}}}", "dest": str(saved), "mode": "0600"}

    environment = {"HOME": str(tmp_path), "OS_CLIENT_CONFIG_FILE": str(clouds)}
    op.playbook([*tasks, {"ansible.builtin.copy": save}], env=environment)

    assert sorted(op.held("servers")) == LEFT_STANDING.get(module, [])
    documented = text_of(module, "RETURN")
    del documented["problems"]
    for key in BORROWED.keys() & documented.keys():
        documented[key]["contains"] |= text_of(BORROWED[key][0], "RETURN")[BORROWED[key][1]]["contains"]
    results = [{key: each[key] for key in each.keys() - ANSIBLE_KEYS} for each in json.loads(saved.read_text())]
    check_against(documented, results, module)
