"""Misspelt variables, and a fleet whose hosts would all be one cluster."""

import contextlib

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Refused
from ansible_collections.capo.infra.plugins.plugin_utils._variables import check_fleet, misspelt
from support.driver import ROOT


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("capo_cluster_remove_machine", "capo_cluster_remove_machines"),
        ("capo_cluster_protect", "capo_cluster_protected"),
        ("capo_clutser_protected", "capo_cluster_protected"),
        ("cap_cluster_kubeconfig", "capo_cluster_kubeconfig"),
        ("Capo_cluster_only_pools", "capo_cluster_only_pools"),
        ("capo_replace_machines", "capo_cluster_replace_machines"),
        ("capo_adopt_netwrok", "capo_adopt_network"),
        ("capo_bastion_ssh_config", "capo_bastion_ssh_config_path"),
        ("capo_pool_replaced", "capo_pool_replace"),
        ("capo_convert_var", "capo_convert_vars"),
    ],
)
def test_a_typo_is_refused_with_the_nearest_name_unless_it_is_the_users_own(typed, meant):
    (fault,) = misspelt(["capo_cluster_name", typed], None)
    assert fault.startswith(f"{typed}: is no variable of capo.infra; nearest: {meant}.")
    for own in ([typed], f"other, {typed[:-1]}*"):
        assert misspelt([typed], own) == []


def test_the_roles_variables_and_the_hosts_facts_are_no_typos():
    specs = (
        yaml.safe_load(each.read_text())["argument_specs"] for each in ROOT.glob("roles/*/meta/argument_specs.yml")
    )
    names = {name for spec in specs for entry in spec.values() for name in entry.get("options", ())}
    assert {"capo_adopt_undo", "capo_pool_name", "capo_bastion_replace"} < names
    others = ["capo_name", "capo_tags", "capo_cluster", "capo_kubeconfig", "capo_result", "cluster_name", "my_pools"]
    assert misspelt([*names, *others, "capo_cluster_big_workers_size", "__capo_cluster_plan"], "") == []


@pytest.mark.parametrize(
    ("clusters", "forced", "is_refused"),
    [
        ({"a": ["a", None], "b": ["b", None]}, None, False),
        ({"a": ["a", None], "b": ["a", None]}, "a", True),
        ({"a": ["x", None], "b": ["x", None]}, None, True),
        ({"a": ["b", None]}, "b", True),
        ({"a": ["a", None]}, "a", False),
        ({"a": ["a", None], "b": ["b", None]}, "{{ inventory_hostname }}", False),
        ({"a": ["x", {"cloud": "east"}], "b": ["x", {"cloud": "west"}]}, None, False),
    ],
)
def test_no_hosts_definition_is_applied_to_anothers_cluster(clusters, forced, is_refused):
    with pytest.raises(Refused, match="--limit") if is_refused else contextlib.nullcontext():
        check_fleet("a", clusters, forced)
