"""Names find what the service's own client finds, and user data arrives as it was given."""

import base64
import gzip
import json
import uuid

import pytest
from labcloud.client import Project, admin
from support.steps import lone


def upload(project, name, **properties):
    formats = {"disk_format": "raw", "container_format": "bare"}
    return project.sdk.image.create_image(name, data=b"x", allow_duplicates=True, **formats, **properties)


def test_images_of_every_visibility_and_state(op):
    name, stranger = uuid.uuid4().hex, Project.create()
    op.network()

    def plan():
        return op.call("instance", check_mode=True, **lone(image=name))

    theirs = upload(stranger, name, visibility="community")
    assert f"give its id, {theirs.id}" in plan()["msg"]
    assert op.instance(check_mode=True, **lone(image=theirs.id))["changed"]

    hidden = upload(op.project, name)
    op.sdk.image.update_image(hidden, is_hidden=True)
    assert plan()["warnings"] == []
    op.sdk.image.deactivate_image(hidden)
    assert f"({hidden.id}) is deactivated" in plan()["msg"]

    op.sdk.image.post("/images", json={"name": name})  # never uploaded
    first = upload(op.project, name, tags=["old"])
    assert plan()["changed"]
    assert "failed" not in plan()
    upload(op.project, name, visibility="private")
    assert f"({first.id}; visibility shared; tags ['old']" in plan()["msg"]


@pytest.mark.variation
def test_binary_user_data_arrives_unchanged_and_long_text_is_compressed(op, tmp_path):
    op.network()
    binary, text = gzip.compress(b"#cloud-config\n", mtime=0) + b"\x000:id\x00", "#cloud-config\r\n" + "# é\n" * 16000
    machine = json.dumps(lone("binary") | {"user_data": "{{ data }}"})
    (tmp_path / "play.yml").write_text(
        f"""
        - hosts: localhost
          gather_facts: false
          vars: {{data: !!binary {base64.b64encode(binary).decode()}}}
          tasks: [capo.infra.os_capo_instance: {machine}]
        """
    )
    op.playbook(tmp_path / "play.yml")
    op.instance(**lone("text", user_data=text))
    nova = admin().compute
    held = {name: base64.b64decode(nova.get_server(each["id"]).user_data) for name, each in op.held("servers").items()}
    assert held["binary"] == binary
    assert gzip.decompress(held["text"]).decode() == text
    assert op.unchanged("instance", **lone("binary", user_data=binary))["machine"]["drift"] == []
    assert op.unchanged("instance", **lone("binary", user_data=binary + b"\0"))["machine"]["drift"] == ["user_data"]
