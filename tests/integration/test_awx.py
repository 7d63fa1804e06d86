"""The job templates and credentials, run through ansible-runner."""

from pathlib import Path

import pytest
from labcloud.fronts import tls_front
from support.awx import APPLICATION_CREDENTIAL, BACKUP_KEY, KUBECONFIG, TEMPLATES, Awx, load, run
from support.driver import ROOT, SMALL
from support.foreign import capo
from support.runs import ids

MACHINES = {"capo_cluster_image": SMALL["image"], "capo_cluster_flavor": SMALL["flavor"]}


@pytest.fixture
def awx(tmp_path):
    return Awx(tmp_path)


@pytest.mark.long
def test_surveys_create_scale_and_destroy(op, awx):
    awx.openstack_credential(op.project)
    named = {"capo_cluster_name": "shop"}

    job = awx.launch("capo create", **named, **MACHINES, capo_cluster_cp_size="1", capo_cluster_worker_size="0")
    servers, result = op.held("servers"), job.artifacts["capo_results"]["shop"]
    assert set(servers) == {"shop-bastion", "shop-cp-0"}
    assert {each["name"]: each["id"] for each in result["machines"]} == {n: each["id"] for n, each in servers.items()}
    floating = {each["floating_ip_address"] for each in op.held("floatingips").values()}
    assert {result["api_address"], result["bastion"]["floating_ip"]} == floating
    assert op.project.auth["password"] not in job.events

    job = awx.launch("capo scale", **named, **MACHINES, capo_cluster_worker_size="1")
    assert set(op.held("servers")) == {*servers, "shop-worker-0"}
    assert len(job.artifacts["capo_results"]["shop"]["machines"]) == 3

    listed = awx.sync("awx/machines.capo.yml")
    assert listed["capo_role_worker"]["hosts"] == ["shop-worker-0"]
    assert listed["_meta"]["hostvars"].keys() == op.held("servers").keys()

    # The survey's default is the text "false", which must not pass for consent.
    op.project.requests()
    job = awx.launch("capo scale", fails=True, **named, **MACHINES, capo_cluster_worker_size="0")
    assert "capo_cluster_cloud_only" in job.output
    assert op.project.writes() == []

    awx.launch("capo scale", **named, **MACHINES, capo_cluster_worker_size="0", capo_cluster_cloud_only="true")
    assert {each["id"] for each in op.held("servers").values()} == {each["id"] for each in servers.values()}

    job = awx.launch("capo destroy", **named)
    assert job.artifacts == {"capo_destroyed": {"shop": {"kept_volumes": []}}}
    assert op.project.census() == {}


@pytest.mark.variation
@pytest.mark.long
def test_a_survey_adopts_a_cluster_and_gives_it_back(op, awx, tmp_path):
    awx.openstack_credential(op.project)
    servers = capo(op, "prod", small=True).servers.keys()
    asked = {"capo_cluster_name": "prod", "capo_adopt_dest": str(tmp_path / "prod.yml"), "capo_cluster_ssh_user": ""}

    def marked():
        return {name for name, each in op.held("servers").items() if any("capo:" in key for key in each["metadata"])}

    awx.launch("capo adopt", **asked)
    assert marked() == servers
    assert "capo_cluster_pools:" in (tmp_path / "prod.yml").read_text()

    awx.launch("capo adopt", **asked, capo_adopt_undo="true")
    assert marked() == set()


@pytest.mark.variation
@pytest.mark.long
def test_a_survey_replaces_the_bastion_only_when_told_to(op, awx):
    awx.openstack_credential(op.project)
    named = {"capo_cluster_name": "shop"}
    awx.launch("capo create", **named, **MACHINES, capo_cluster_cp_size="1", capo_cluster_worker_size="0")
    before, larger = ids(op), MACHINES | {"capo_cluster_flavor": "m1.medium"}

    awx.launch("capo bastion", **named, **larger)
    assert ids(op) == before

    awx.launch("capo bastion", **named, **larger, capo_bastion_replace="true")
    assert {name for name, each in ids(op).items() if each != before[name]} == {"shop-bastion"}


@pytest.mark.variation
@pytest.mark.long
def test_a_fleet_gets_a_cluster_for_each_host(op, awx):
    awx.openstack_credential(op.project)
    fleet = load("awx/fleet.yml")["capo_fleet"]
    hosts = {name: own | {"capo_cluster_worker_size": 0} for name, own in fleet["hosts"].items()}
    awx.inventory({"capo_fleet": {"hosts": list(hosts), "vars": fleet["vars"]}, "_meta": {"hostvars": hosts}})

    results = awx.launch("capo fleet").artifacts["capo_results"]
    servers = op.held("servers")
    assert set(servers) == {"blue-cp-0", "green-cp-0"}
    assert {name: [machine["id"] for machine in each["machines"]] for name, each in results.items()} == {
        name: [servers[f"{name}-cp-0"]["id"]] for name in hosts
    }
    assert {each["cidr"] for each in op.held("subnets").values()} == {"10.7.0.0/24", "10.8.0.0/24"}


def test_an_empty_slice_of_a_fleet_succeeds_and_does_nothing(op, awx):
    awx.openstack_credential(op.project)
    fleet = {"hosts": [], "vars": load("awx/fleet.yml")["capo_fleet"]["vars"]}
    awx.inventory({"capo_fleet": fleet, "_meta": {"hostvars": {}}})

    assert "no hosts matched" in awx.launch("capo fleet").output
    assert op.project.requests() == []


@pytest.mark.variation
def test_the_application_credential_logs_in(op, awx):
    made = op.sdk.identity.create_application_credential(op.project.user_id, "awx", secret="a \"hard': $ecret")
    inputs = {"id": made.id, "secret": made.secret}
    op.cluster(name="shop", network={"cidr": "10.6.0.0/24"}, api={"floating_ip": False})
    (network,) = op.held("networks").values()

    def read_the_cluster():
        job = awx.launch("capo status", capo_cluster_name="shop", **MACHINES)
        assert job.artifacts["capo_results"]["shop"]["network_id"] == network["id"]
        assert "$ecret" not in job.events

    awx.custom_credential(APPLICATION_CREDENTIAL, auth_url=op.project.auth["auth_url"], **inputs)
    read_the_cluster()

    with tls_front(op.project) as front:
        optional = {"ca_cert": Path(front.ca_cert).read_text(), "region": "RegionOne", "interface": "public"}
        awx.custom_credential(APPLICATION_CREDENTIAL, auth_url=front.auth["auth_url"], **inputs, **optional)
        read_the_cluster()
        assert front.seen


@pytest.mark.parametrize(("kind", "field"), [(KUBECONFIG, "kubeconfig"), (BACKUP_KEY, "identity")])
def test_a_credential_gives_the_role_a_file(awx, kind, field):
    awx.custom_credential(kind, **{field: "kind: Config"})
    ((variable, path),) = awx.credential_vars.items()
    assert variable in load("roles/capo_cluster/defaults/main.yml")
    assert Path(path).read_text() == "kind: Config"


def options_of(role, entry):
    return load(f"roles/{role.removeprefix('capo.infra.')}/meta/argument_specs.yml")["argument_specs"][entry]["options"]


def test_every_playbook_that_acts_on_a_cluster_has_a_template():
    playbooks = {f"playbooks/{each.name}" for each in ROOT.glob("playbooks/*.yml")}
    assert playbooks - {each["playbook"] for each in TEMPLATES.values()} == {"playbooks/convert.yml"}


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_survey_asks_for_what_its_playbook_reads(template):
    (task,) = (each for each in load(template["playbook"])[0]["tasks"] if "ansible.builtin.import_role" in each)
    role = task["ansible.builtin.import_role"]
    options = options_of(role["name"], role.get("tasks_from", "main"))
    if role["name"] != "capo.infra.capo_cluster":  # the others read its variables too
        options |= options_of("capo.infra.capo_cluster", "main")
    sizes = {f"capo_cluster_{pool['name']}_size" for pool in load("awx/definition.yml")["capo_cluster_pools"]}
    asked = [question["variable"] for question in template["survey"]]
    assert len(asked) == len(set(asked))
    assert set(asked) <= set(options) | sizes
    # An answer beats the inventory, so one would give every cluster of a fleet the same name.
    assert ("capo_cluster_name" in asked) == (template["inventory"] != "capo fleet")
    for question in template["survey"]:
        assert {"question_name", "type", "required"} <= set(question)
        if question["type"] == "multiplechoice":
            assert question["default"] in question["choices"]


def test_the_execution_environment_gets_the_sdk(tmp_path):
    done = run(tmp_path, "ansible-builder", "create", "--file", ROOT / "execution-environment.yml", "--context", "ee")
    assert done.returncode == 0, done.stdout
    assert "openstacksdk" in (tmp_path / "ee/_build/requirements.txt").read_text()
    (recipe,) = (tmp_path / "ee").glob("*file")
    assert "ansible-core>=2.18" in recipe.read_text()

    done = run(tmp_path, "ansible-galaxy", "collection", "install", "--offline", ROOT, "-p", "installed")
    assert done.returncode == 0, done.stdout
    assert not (tmp_path / "installed/ansible_collections/capo/infra/playbooks/collections").exists()
    done = run(tmp_path, "ansible-builder", "introspect", "installed")
    assert done.returncode == 0, done.stdout
    assert "openstacksdk>=1.0.0  # from collection capo.infra" in done.stdout
