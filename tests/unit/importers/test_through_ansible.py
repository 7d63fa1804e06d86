"""The convert playbook and the filters, run by the ansible-playbook that sits beside this Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.plugin_utils._importers import families

COLLECTIONS = Path(families.__file__).parents[6]

USE_RESULTS = """
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.set_fact:
        from_file: "{{ lookup('ansible.builtin.file', 'kops.yaml') | capo.infra.from_kops }}"
        from_text: "{{ text | capo.infra.from_gardener }}"
        server: "{{ 'openstack:///r/7d3f5a52-0c1b-4e7e-9a44-51b6f0c2d9e8' | capo.infra.server_id }}"
        volumes: "{{ [{'cinder': {'volumeID': 'v'}}] | capo.infra.cinder_volume_ids }}"
      vars:
        text: "{{ lookup('ansible.builtin.file', 'gardener.yaml') | replace('storage', '\\"{' ~ '{ 1 + 1 }}\\"') }}"
    - ansible.builtin.copy:
        content: "{{ [capo_cluster_pools, from_file, from_text, server, volumes] | to_json }}"
        dest: "{{ playbook_dir }}/seen.json"
"""


@pytest.fixture
def play(tmp_path):
    def run(*arguments):
        result = subprocess.run(
            [Path(sys.executable).with_name("ansible-playbook"), *arguments],
            cwd=tmp_path,
            env=os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS), "ANSIBLE_NOCOLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert "DEPRECATION WARNING" not in result.stdout
        assert "fixture-secret" not in result.stdout
        return result.returncode, " ".join(result.stdout.split())

    return run


def convert(source, dest="out.yml"):
    return "capo.infra.convert", "-e", json.dumps({"capo_convert_source": source, "capo_convert_dest": dest})


def test_braces_stay_text_from_manifest_to_task(play, sample, tmp_path):
    capo = sample("capo-v1beta2")
    (tmp_path / "my capo.yaml").write_bytes(capo.text.replace("\n", "\r\n").encode("utf-16"))
    command = (*convert("my capo.yaml"), "-e", '{"capo_convert_vars": {"CLUSTER_NAME": "demo", "WORKERS": 4}}', "-vvv")
    code, output = play(*command)
    assert code == 0, output
    assert "[WARNING]: CAPO installs no pod network" in output
    assert "changed=0" in play(*command)[1]

    for name in ("kops", "gardener"):
        (tmp_path / f"{name}.yaml").write_text(sample(name).text)
    (tmp_path / "use.yml").write_text(USE_RESULTS)
    code, output = play("use.yml", "-e", "@out.yml")
    assert code == 0, output
    pools, kops, gardener, server, volumes = json.loads((tmp_path / "seen.json").read_text())
    assert pools == capo.get("pools", WORKERS=4)
    assert kops == sample("kops").convert().variables
    assert gardener["capo_cluster_pools"][0]["template"]["metadata"] == {"team": "{{ 1 + 1 }}"}
    assert (server, volumes) == ("7d3f5a52-0c1b-4e7e-9a44-51b6f0c2d9e8", ["v"])


@pytest.mark.parametrize(
    ("source", "dest", "problem"),
    [
        ("capo.yaml", "out.yml", "need a value in vars: CLUSTER_NAME"),
        ("capo.yaml", "./capo.yaml", "to another file"),
        ("lost.yaml", "out.yml", "lost.yaml must be a readable file"),
    ],
)
def test_a_refusal_writes_nothing(play, sample, tmp_path, source, dest, problem):
    text = sample("capo-v1beta2").text
    (tmp_path / "capo.yaml").write_text(text)
    code, output = play(*convert(source, dest))
    assert code != 0
    assert problem in output
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
