"""Every page of a list is read. tests/integration/test_retries.py shows the same on the real services."""

from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.capo.infra.plugins.module_utils._cloud.reads import list_all

RECORDS = [{"id": f"{number:03}"} for number in range(250)]


@pytest.mark.parametrize("kind", ["server", "port", "volume", "image"])
def test_only_the_marker_is_taken_from_the_link(kind):
    def get(service, path, microversion):
        assert "://" not in path
        marker = parse_qs(urlsplit(path).query).get("marker", [""])[0]
        page = [dict(each) for each in RECORDS if each["id"] > marker][:100]
        link = f"http://wrong.example.org/list?marker={page[-1]['id']}" if len(page) == 100 else None
        links = {"next": link} if kind == "image" else {f"{kind}s_links": [{"rel": "next", "href": link}] * bool(link)}
        return {f"{kind}s": page, **links}

    found = list_all(SimpleNamespace(get=get, pauses=lambda seconds: iter(())), kind, {})
    assert [each["id"] for each in found] == [each["id"] for each in RECORDS]
