"""Clusters that other tools built are adopted, worked on, and given back."""

import json

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._model.marks import mark_of
from labcloud.profiles import PROFILES
from support.driver import SMALL, changed_count
from support.foreign import Builder, capo, capo_base, everything, kops, kubespray
from support.runs import build, destroy, ids, killed_after, roll
from support.steps import floating

variation = pytest.mark.variation


def unmarked(record):
    """A resource as it would be without our marks."""
    if isinstance(record.get("metadata"), dict):
        record = record | {"metadata": {key: text for key, text in record["metadata"].items() if "capo:" not in key}}
    return record | {"description": (record.get("description") or "").partition("[capo/1 ")[0].strip()}


@variation
@pytest.mark.parametrize(
    ("shape", "workers", "successors"),
    [
        (capo, "md-0", ["prod-control-plane-0", "prod-md-0-0"]),
        (kops, "nodes-az1", ["prod-control-plane-az1-0", "prod-nodes-az1-0"]),
        (kubespray, "node-nf", ["prod-master-0", "prod-node-nf-0"]),
    ],
)
def test_a_cluster_is_adopted_scaled_rolled_and_destroyed_beside_its_neighbour(
    op, tmp_path, shape, workers, successors
):
    shape(op, "preprod", small=True)
    neighbour = everything(op)
    made = shape(op, "prod")
    claim = made.claim(list(made.servers)[1])
    before, addresses, volumes = everything(op), floating(op), ids(op, "volumes")
    asked = {"capo_cluster_name": "prod", "capo_adopt_dest": str(tmp_path / "prod.yml"), "capo_adopt_network": True}

    op.project.requests()
    output = op.playbook("adopt", asked, "--check")
    assert (op.project.writes(), list(tmp_path.iterdir())) == ([], [])
    assert "Kubernetes attached it for a claim" in output
    assert "must let go of this cluster first" in " ".join(output.split())

    assert "would still find" not in op.playbook("adopt", asked)
    after = everything(op)
    assert [after[each]["name"] for each in after.keys() - before.keys()] == ["prod-control-plane"]
    assert {id_: unmarked(after[id_]) for id_ in before} == {id_: unmarked(each) for id_, each in before.items()}
    assert after[claim.id] == before[claim.id]

    op.project.requests()
    text = (tmp_path / "prod.yml").read_text()
    assert "FILL IN how a new machine joins" in text
    for playbook, flags in (("adopt", ()), ("cluster", ("-e", f"@{tmp_path / 'prod.yml'}"))):
        assert changed_count(op.playbook(playbook, asked, *flags)) == 0
    written = yaml.safe_load(text.replace("!unsafe ", ""))
    definition = {name.removeprefix("capo_cluster_"): value for name, value in written.items()}
    assert roll(op, definition)["stages"] == []
    assert op.project.writes() == []
    assert {each["name"] for each in op.info(cluster="prod")["clusters"][0]["machines"]} == made.servers.keys()

    definition |= {"cloud_only": True, "ignore_quorum": True}
    assert "user_data: is omitted" in op.refused("plan", **definition, pool_sizes={workers: 2})
    definition["machine_defaults"] |= {"user_data": False}
    build(op, definition | {"pool_sizes": {workers: 2}})
    assert set(ids(op)) > {*made.servers, f"prod-{workers}-1"}
    build(op, definition)
    roll(op, definition | {"generation": 1})
    assert {name for name, id_ in ids(op).items() if id_ not in neighbour} == {"prod-bastion", *successors}
    assert floating(op) == addresses
    for name in (name for name in volumes if name.endswith("-etcd")):
        assert op.held("volumes")[name]["attachments"][0]["server_id"] == ids(op)[successors[0]]
    assert roll(op, definition | {"generation": 1})["stages"] == build(op, definition)["stages"] == []
    assert "cannot be given back" in op.refused("adopt", name="prod", undo=True)

    destroy(op, "prod")
    left = everything(op)
    assert {id_: left[id_] for id_ in neighbour} == neighbour
    assert left.keys() - neighbour.keys() == {claim.id, made.key.name}


WRITES = [
    "POST /v2.0/security-groups",
    *(f"PUT /v2.0/{kind}/" for kind in ("ports", "trunks", "floatingips", "networks", "subnets", "routers")),
    "PUT /v2.0/security-groups/",
    *(f"PUT .*/{kind}/.*/metadata" for kind in ("servers", "volumes")),
    *(f"PUT .*/lbaas/{kind}/" for kind in ("loadbalancers", "listeners", "pools")),
    "DELETE /v2.0/security-groups/",
]


@pytest.mark.parametrize("writes", [WRITES[8:9], pytest.param(WRITES, marks=variation)], ids=["a server's", "all"])
def test_adopting_and_undoing_leaves_all_as_it_was_also_after_kills(op, tmp_path, writes):
    capo(op, "prod")
    op.sdk.network.update_port(op.sdk.network.find_port("default-prod-bastion-0"), description=" odd [text] ")
    before = everything(op)
    op.host["lease_seconds"] = 3

    for number, request in enumerate(writes):

        def adopt(number=number):
            return op.adopt(name="prod", dest=str(tmp_path / f"{number}.yml"), network=True)

        def undo():
            return op.adopt(name="prod", undo=True)

        skip = int(request.startswith("POST"))  # the first is the lease
        killed_after(op, request, adopt, skip)
        if "security-groups" not in request:
            assert "Run the playbook adopt again" in op.fails("cluster", name="prod", state="absent")
        assert build(op, adopt()["definition"])["stages"] == []
        if not skip:
            killed_after(op, request, undo)
        undo()
        assert everything(op) == before, request


@pytest.mark.variation
def test_named_pools_are_checked_before_any_write_and_what_is_shared_stays_foreign(op, tmp_path):
    made = Builder(op, "office")
    group, spread = made.group("all"), op.sdk.compute.create_server_group(name="spread", policy="soft-anti-affinity")
    made.server("web-a", None, security_groups=[{"name": "all"}], scheduler_hints={"group": spread.id})
    made.server("db", made.port("db", group), scheduler_hints={"group": spread.id})
    op.instance(name="web-theirs", networks=[{"network": "office"}], **SMALL)
    made.booted()
    (tmp_path / "taken.yml").write_text("mine")

    def refusal(*patterns, dest="new.yml", **more):
        pools = [{"name": f"p{index}", "servers": each} for index, each in enumerate(patterns)]
        return op.refused("adopt", name="shop", dest=str(tmp_path / dest), pools=pools, **more)

    assert "the server web-a matches both p0 and p1" in refusal("web-a", "-a$")
    assert "matches both p0 and bastion" in refusal("web-a", bastion="web-a")
    assert "carries the mark of the machine web-theirs" in refusal("^web-")
    assert "matches no server; there are:" in refusal("^www")
    assert "is not a regular expression" in refusal("(")
    assert "exists, and would be lost" in refusal("web-a", dest="taken.yml")
    assert "pools: is empty, which selects no server" in refusal()
    unnamed = op.refused("adopt", name="shop", dest=str(tmp_path / "new.yml"))
    assert "No cluster of CAPO, kOps or Kubespray has the name shop" in unnamed

    pools = [{"name": "web", "servers": "web-a"}]
    result = op.adopt(name="shop", dest=str(tmp_path / "new.yml"), pools=pools, network=True)
    assert {each["kind"] for each in result["referred_to"]} == {
        "network",
        "subnet",
        "router",
        "security_group",
        "server_group",
    }
    assert mark_of("security_group", op.held("security_groups")["all"]) is None
    result["definition"]["pools"][0]["template"]["user_data"] = False
    roll(op, result["definition"] | {"replace_machines": ["web-a"], "cloud_only": True})
    assert sorted(ids(op)) == ["db", "shop-web-0", "web-theirs"]
    assert op.held("ports")["shop-web-0-0"]["security_groups"] == [group.id]
    destroy(op, "shop")
    assert (sorted(ids(op)), list(op.held("server_groups")), list(op.held("networks"))) == (
        ["db", "web-theirs"],
        ["spread"],
        ["office"],
    )


@variation
def test_an_old_nova_cannot_spare_a_data_volume_so_no_replacement_is_made(op, tmp_path):
    capo(op, "prod")
    PROFILES["oldest-nova"](op.project)
    definition = op.adopt(name="prod", dest=str(tmp_path / "prod.yml"))["definition"]

    message = op.refused("plan", **definition, replace=True, generation=1, cloud_only=True, ignore_quorum=True)

    assert "Nova would delete the volume prod-control-plane-x7k2p-etcd" in message


@variation
def test_the_playbook_undoes_and_reports(op, tmp_path):
    kubespray(op, "prod", small=True)
    before = everything(op)
    op.adopt(name="prod", dest=str(tmp_path / "prod.yml"))

    asked = {"capo_cluster_name": "prod", "capo_adopt_undo": "true", "capo_cluster_report_path": str(tmp_path / "r")}
    assert "Done: the marks are off." in op.playbook("adopt", asked)

    assert everything(op) == before
    assert len(json.loads((tmp_path / "r").read_text())["adoption"]["given_back"]) == 3


@pytest.mark.variation
def test_two_clusters_of_one_name_stay_two_and_the_users_address_and_the_disks_tags_are_kept(op, tmp_path):
    made = {}
    for team in ("a", "b"):
        made[team], groups = capo_base(op, "prod", f"team-{team}")
        made[team].server(f"prod-cp-{team * 5}", made[team].port(team, groups["controlplane"]), disks=["root", "etcd"])
    older = made["b"].port("older", groups["worker"])
    op.sdk.network.update_port(older, description="Created by cluster-api-provider-openstack cluster team-b-prod")
    made["b"].server("prod-md-0-x7k2p", older)
    made["b"].balancer("api", 6443, ["prod-cp-bbbbb"], address_text="Our address")
    for each in made.values():
        each.booted()
    asked = {"dest": str(tmp_path / "prod.yml")}
    assert "team-a-prod (CAPO), team-b-prod (CAPO)" in op.refused("adopt", name="prod", **asked)

    definition = op.adopt(name="team-b-prod", **asked)["definition"]
    assert {each["name"] for each in op.info()["clusters"][0]["machines"]} == made["b"].servers.keys()
    assert definition["api"]["floating_ip"] == made["b"].api_address
    definition["machine_defaults"] |= {"user_data": "#cloud-config"}
    assert build(op, definition)["stages"] == []
    roll(op, definition | {"cloud_only": True, "ignore_quorum": True, "replace_machines": "prod-cp-bbbbb"})
    attached = op.sdk.compute.volume_attachments(ids(op)["team-b-prod-cp-0"])
    assert {each.tag for each in attached} == {None, "etcd"}
    destroy(op, "team-b-prod")
    assert (list(ids(op)), floating(op)) == (["prod-cp-aaaaa"], {made["b"].api_address: None})
