"""Files as people save them, placeholders, and refusals that hold for every format."""

import json
import re

import pytest
import yaml
from ansible_collections.capo.infra.plugins.plugin_utils._importers.errors import ManifestError
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import Conversion, convert
from ansible_collections.capo.infra.plugins.plugin_utils._importers.render import variables_file

VALUES = {"CLUSTER_NAME": "demo"}


@pytest.fixture
def capo(sample):
    return sample("capo-v1beta2")


def test_each_fixture_gives_its_expected_file(each):
    assert variables_file(each.convert()) == each.expected
    assert "fixture-secret" not in each.expected


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("---\n", "---\n\ufeff"),
        lambda text: "---\n---\n# nothing\n---\n" + text + "\n---\n...\n",
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16").decode("utf-8", "surrogateescape"),
        lambda text: "---\n".join(reversed(text.split("---\n"))),
    ],
    ids=["crlf", "bom", "empty-documents", "utf-16", "utf-16-from-ansible", "reversed"],
)
def test_the_way_a_file_is_saved_changes_nothing(each, save):
    assert convert(save(each.text), VALUES).variables == each.convert().variables


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_a_list_from_kubectl_gives_the_same(each, dump):
    items = list(yaml.safe_load_all(re.sub(r"\$\{(?:WORKERS|CONTROL_PLANES):=(\d)\}", r"\1", each.text)))
    for item in items:
        item["status"] = {"ready": True}
        item["metadata"] |= {"uid": "1", "managedFields": [{"manager": "kubectl"}]}
    listed = convert(dump({"apiVersion": "v1", "kind": "List", "items": items, "metadata": {}}), VALUES | {"CLOUD": ""})
    assert listed.variables == each.convert().variables
    assert len(listed.warnings) == len(each.convert().warnings)


def test_anchors_and_merges(capo):
    merged = capo.edit(
        "rootVolume: {sizeGiB: 20, type: ssd}", "rootVolume: {<<: {sizeGiB: 9, type: &t a}, sizeGiB: 20}"
    )
    assert merged.edit("volume: {type: ssd}", "volume: {type: *t}").pool("cp")["template"]["root_volume"] == {
        "size": 20,
        "type": "a",
    }


@pytest.mark.parametrize("name", ["24.10", "no", "010", "2026-01-01"])
def test_names_that_look_like_other_types_stay_as_written(capo, name):
    assert capo.edit("name: m1.large", f"name: {name}").pool("general")["template"]["flavor"] == name


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("configDrive: true", "configDrive: true: 1", "not valid YAML"),
        ("      configDrive: true", "\tconfigDrive: true", "not tabs"),
        ("apiVersion", "```yaml\napiVersion", "Markdown fence"),
        ("kind: Cluster", "kind: Cluster\xa0a: b", "no-break space"),
        ("configDrive: true", "configDrive: perhaps", "expected true or false"),
        ("configDrive: true", "configDrive: \x00", "control character"),
        ("configDrive: true", "configDrive: \udce9", "not UTF-8"),
        ("configDrive: true", "configDrive: {{ wanted }}", "quote a value"),
        ("configDrive: true", "configDrive: !!python/name:os.system [a]", "expected a single value"),
        ("configDrive: true", "configDrive: !vault x", "tags are not supported"),
        ("configDrive: true", "configDrive: &a [*a]", "no finished anchor"),
        ("configDrive: true", "flavor: again", "given twice"),
        ("configDrive: true", "configDrive: ${FLAG^^}", "cannot fill ${FLAG^^}"),
        ("tags: [general]", "securityGroups: {a: b}", "expected a list"),
        ("rootVolume: {sizeGiB: 20, type: ssd}", "rootVolume: 20", "expected a mapping"),
        ("sizeGiB: 5", "sizeGiB: 5Gi", "expected a whole number"),
        ("sizeGiB: 5", "sizeGiB: -5", "negative"),
    ],
)
def test_a_broken_file_gets_its_line(capo, old, new, problem):
    refusal = capo.edit(old, new).refusal()
    assert refusal.startswith(f"line {capo.line_of(old)}: ")
    assert problem in refusal


def test_a_value_of_several_lines_does_not_shift_line_numbers(capo):
    broken = capo.edit("tags: [imported]", "tags: ${TAGS}").edit("sizeGiB: 5", "sizeGiB: many")
    assert broken.refusal(TAGS="[a,\n    b,\n    c]").startswith(f"line {capo.line_of('sizeGiB: 5')}: ")


def test_a_broken_secret_is_not_quoted(capo):
    assert "fixture-secret" not in capo.edit("password: fixture-secret", "password: fixture-secret: x").refusal()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        pytest.param("#" * (5 << 20), "larger than 4 MiB", id="oversized"),
        pytest.param(BOMB, "aliases", id="alias-bomb"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "aliases", id="long-text-bomb"),
        pytest.param("[" * 100 + "]" * 100, "nested more than", id="deep"),
        ("", "holds no Cluster API, Gardener or kOps objects"),
        ("apiVersion: v1\nkind: Pod", "only Pod"),
        ("cluster.yaml", "not its path"),
        ("name: x", "kind: is missing"),
        (None, "expected the text"),
    ],
)
def test_what_is_no_manifest_is_refused(text, problem):
    with pytest.raises(ManifestError, match=problem):
        convert(text)


def test_the_wrong_filter_names_the_right_one(sample):
    with pytest.raises(ManifestError, match=r"capo\.infra\.from_kops"):
        convert(sample("kops").text, family="capo")


def test_mixed_and_repeated_objects_are_refused(sample):
    kops = sample("kops")
    assert "mixes Gardener and kOps" in kops.plus(sample("gardener").text).refusal()
    assert "Cluster lab.k8s.local: is given twice" in kops.plus(kops.text).refusal()


def test_all_missing_placeholders_are_named_but_not_those_in_secrets_bootstrap_or_comments(capo):
    edited = capo.edit("az2\n", "${ZONE} # or ${OTHER}\n").edit("name: m1.large", "name: ${FLAVOR}")
    with pytest.raises(ManifestError, match=r"vars: CLUSTER_NAME, FLAVOR, ZONE$"):
        convert(edited.text)


@pytest.mark.parametrize(
    ("placeholder", "values", "tags"),
    [
        ("${T:=a}", {}, ["a"]),
        ("${T:=a}", {"T": ""}, ["a"]),
        ("${T:-a}", {"T": "b"}, ["b"]),
        ("${T=a}", {}, ["a"]),
        ('${T:=""}', {}, None),
        ("${T:=${U}}", {"U": "u"}, ["u"]),
        ("${ T }", {"T": 0}, ["0"]),
        ("${T}", {"T": ["a", "b"]}, ["a", "b"]),
        ("[${T}]", {"T": ["a", "b"]}, ["a", "b"]),
        ("[${T}]", {"T": "a, b"}, ["a", "b"]),
        ("${T}", {"T": "${U}"}, ["${U}"]),
        ("$${T}", {"T": "b"}, ["${T}"]),
        ("$T", {"T": "b"}, ["$T"]),
        ("[a]\n  ${MORE:=}", {}, ["a"]),
    ],
)
def test_placeholders(capo, placeholder, values, tags):
    assert capo.edit("[imported]", placeholder).get("tags", **values) == tags


def test_vars_may_be_text_from_a_survey(capo):
    assert (
        convert(capo.text, "CLUSTER_NAME: one\nWORKERS: 5").variables
        == capo.convert(CLUSTER_NAME="one", WORKERS=5).variables
    )
    with pytest.raises(ManifestError, match="vars must be a mapping"):
        convert(capo.text, "CLUSTER_NAME=one")


@pytest.mark.parametrize("text", ["a\n\n", "\n", " a\n b\n", "a\u2028b\x85", "a\r\nb", "yes", "é\t\n", "a\n---\n"])
def test_text_survives_the_variables_file(text):
    variables = {"capo_cluster_bastion": {"user_data": text}, "capo_cluster_pools": []}
    assert yaml.safe_load(variables_file(Conversion("kOps", variables, ["one\u2028two: 2\nthree: 3"]))) == variables


def test_a_label_that_is_named_like_an_unread_section_is_filled(sample):
    kops = sample("kops").edit("{team: storage}", "{users: '${TEAM:=ops}'}")
    assert kops.pool("nodes")["template"]["metadata"] == {"users": "ops"}
