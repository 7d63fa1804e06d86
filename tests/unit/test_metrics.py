"""The metrics file of a pass, and the files that are shipped to run and to watch it."""

import re
from datetime import timedelta

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.store.store import Store
from ansible_collections.capo.infra.plugins.module_utils._model.etcd import EtcdSize
from ansible_collections.capo.infra.plugins.module_utils._model.observation import MachineFacts
from ansible_collections.capo.infra.plugins.plugin_utils._metrics import against_metrics, write_metrics
from support.driver import ROOT
from support.memory_nodes import World

EXAMPLES = ROOT / "examples/unattended"


@pytest.fixture
def written(memory, monkeypatch, tmp_path):
    """Its function gives the samples after one more pass, which may have read nothing."""
    world, path = World(memory, monkeypatch, backups={"destination": str(tmp_path)}), tmp_path / "new/c.prom"
    monkeypatch.setattr(Store, "backups", lambda store: [])
    end = world.now + timedelta(days=90)
    world.shown = {"etcd_sizes": [EtcdSize(5, 1), EtcdSize(7, 1)], "etcd_quota": 2**33}
    world.shown["machines"] = {world.server("cp-0")["id"]: MachineFacts(end, end + timedelta(days=10))}
    world.strike("w-0", "hang")
    world.one_pass()

    def write(*, succeeded):
        write_metrics(path, "c", world.result["cluster"] if succeeded else None, succeeded=succeeded, now=world.now)
        assert (against_metrics(path, "c"), path.stat().st_mode & 0o777) == (None, 0o644)
        assert "something other than" in against_metrics(path, "other")
        lines = (each.replace('cluster="c"', "").split() for each in path.read_text().splitlines() if each[0] != "#")
        return {name: float(value) for name, value in lines}

    write.now = world.now.timestamp()
    return write


def test_what_a_pass_writes_and_what_a_refused_one_keeps(written):
    samples = written(succeeded=True)
    assert samples == {
        "capo_last_pass_timestamp_seconds{}": written.now,
        "capo_last_pass_success{}": 1,
        'capo_machines{,pool="cp"}': 3,
        'capo_machines{,pool="w"}': 5,
        'capo_sick_machines{,pool="cp"}': 0,
        'capo_sick_machines{,pool="w"}': 1,
        "capo_etcd_size_bytes{}": 7,
        "capo_etcd_quota_bytes{}": 2**33,
        "capo_last_backup_timestamp_seconds{}": 0,
        "capo_backup_interval_seconds{}": 6 * 3600,
        'capo_certificate_days_left{,kind="control_plane"}': 90,
        'capo_certificate_days_left{,kind="authority"}': 100,
        'capo_certificate_days_left{,kind="kubelet"}': 300,
    }
    assert written(succeeded=False) == samples | {"capo_last_pass_success{}": 0}


def test_the_alerts_and_the_manual_name_the_metrics_that_are_written(written):
    names = {each.partition("{")[0] for each in written(succeeded=True)}
    (group,) = yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"]
    assert {name for rule in group["rules"] for name in re.findall(r"capo_\w+", rule["expr"])} == names - {
        "capo_machines"
    }
    assert names <= set(re.findall(r"capo_\w+", (ROOT / "docs/unattended.md").read_text()))
