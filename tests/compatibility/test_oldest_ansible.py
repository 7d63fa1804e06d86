"""The roles work on the oldest ansible-core that the collection accepts. tests/other-ansibles goes further."""

import json
import subprocess
import sys
from pathlib import Path

import yaml
from support.driver import KEY, ROOT, SMALL
from support.runs import variables


def test_it_builds_a_cluster_and_a_later_play_finds_its_hosts(op, tmp_path):
    oldest = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["requires_ansible"].removeprefix(">=")
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--no-deps", "--target", tmp_path / "old", f"ansible-core~={oldest}"], check=True)
    telling = {"ansible.builtin.debug": {"msg": "{{ ansible_version.full }} at {{ ansible_host }}"}}
    plays = [{"import_playbook": "capo.infra.cluster"}, {"hosts": "all", "gather_facts": False, "tasks": [telling]}]
    (tmp_path / "plays.yml").write_text(json.dumps(plays))
    wanted = {"name": "c", "ssh_public_key": KEY, "machine_defaults": SMALL, "network": {"cidr": "10.6.0.0/24"}}
    wanted["pools"] = [{"name": "cp", "role": "control_plane", "size": 1}]

    output = op.playbook(tmp_path / "plays.yml", variables(wanted), env={"PYTHONPATH": str(tmp_path / "old")})
    (address,) = (each["floating_ip_address"] for each in op.held("floatingips").values())
    assert (set(op.held("servers")), f' at {address}"' in output) == ({"c-cp-0"}, True)
    assert f'"msg": "{oldest.rpartition(".")[0]}.' in output
