"""Makes the real services look, to one project, like a cloud that lacks or forbids something."""

import re
from collections.abc import Callable
from typing import Any

import webob

from . import control
from .layout import SERVICES, gated_root, port

Switches = dict[str, Any]
Send = Callable[[], webob.Response]

# extension: (aliases that go with it, attributes it adds, paths it adds)
EXTENSIONS = {
    "trunk": ({"trunk-details"}, {"trunk_details"}, r"/v2\.0/trunks\b"),
    "standard-attr-tag": (
        {"tag-creation", "tag-ports-during-bulk-creation"},
        {"tags", "tags-any", "not-tags", "not-tags-any"},
        r"/v2\.0/[^/]+/[^/]+/tags\b",
    ),
    "port-security": (set(), {"port_security_enabled"}, None),
}


def document(response: webob.Response) -> dict[str, Any] | None:
    readable = response.status_code < 400 and response.content_type == "application/json" and response.body
    return response.json if readable else None


def records(body: Any) -> list[dict[str, Any]]:
    """The resources in a body, whether it holds one or a list."""
    values = body.values() if isinstance(body, dict) else ()
    return [item for value in values for item in (value if isinstance(value, list) else [value]) if type(item) is dict]


def keystone(project: str, switches: Switches, request: webob.Request, send: Send) -> webob.Response:
    """Point the catalog at the project's own URLs, less the services that are switched off."""
    response = send()
    if request.path_info.startswith("/v3/auth/") and (body := document(response)):
        holder = body.get("token", body)
        if "catalog" in holder:
            holder["catalog"] = [entry for entry in holder["catalog"] if not switches.get(f"no_{entry['name']}")]
            for entry in holder["catalog"]:
                for endpoint in entry["endpoints"] if entry["name"] in SERVICES else ():
                    root = f"http://127.0.0.1:{port(entry['name'], endpoint['interface'])}"
                    own = gated_root(entry["name"], project, endpoint["interface"])
                    endpoint["url"] = endpoint["url"].replace(root, own)
            response.json = body
    return response


def version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def nova(asked: str | None, switches: Switches, request: webob.Request, send: Send) -> webob.Response:
    cap, path = switches.get("nova_max"), request.path_info.rstrip("/")
    discovery = path in ("", "/v2.1")
    if cap and asked == "latest":
        request.headers.update({"OpenStack-API-Version": f"compute {cap}", "X-OpenStack-Nova-API-Version": cap})
    elif cap and not discovery and re.fullmatch(r"\d+\.\d+", asked or "") and version(asked) > version(cap):
        message = f"Version {asked} is not supported by the API. Minimum is 2.1 and maximum is {cap}."
        return webob.Response(status=406, json={"computeFault": {"code": 406, "message": message}})
    response = send()
    if cap and discovery and (body := document(response)):
        for offered in records(body):
            if offered.get("version"):
                offered["version"] = cap
        response.json = body
    hidden = switches.get("hide_servers")
    listing = request.method == "GET" and path.endswith(("/servers", "/servers/detail"))
    if hidden and listing and (body := document(response)):
        response.json = body | {"servers": [item for item in body["servers"] if item.get("name") not in hidden]}
    return response


def neutron_error(status: int, kind: str, message: str) -> webob.Response:
    return webob.Response(status=status, json={"NeutronError": {"type": kind, "message": message, "detail": ""}})


def without_extensions(missing: list[str], request: webob.Request, send: Send) -> webob.Response:
    aliases = set(missing).union(*(EXTENSIONS[name][0] for name in missing))
    attributes = set().union(*(EXTENSIONS[name][1] for name in missing))
    path = request.path_info.removesuffix(".json")
    if any(re.match(pattern, path) for name in missing if (pattern := EXTENSIONS[name][2])):
        return neutron_error(404, "HTTPNotFound", "The resource could not be found.")
    if (alias := path.removeprefix("/v2.0/extensions/")) in aliases:
        return neutron_error(404, "HTTPNotFound", f"Extension with alias {alias} does not exist")
    if unknown := sorted(attributes & set(request.GET)):
        return neutron_error(400, "HTTPBadRequest", f"{unknown} is invalid attribute for filtering")
    try:
        sent = records(request.json)
    except ValueError:  # no body, or one for Neutron to refuse
        sent = []
    if unknown := sorted(attributes & {key for record in sent for key in record}):
        return neutron_error(400, "HTTPBadRequest", f"Unrecognized attribute(s) '{', '.join(unknown)}'")
    response = send()
    if body := document(response):
        if "extensions" in body:
            body["extensions"] = [item for item in body["extensions"] if item["alias"] not in aliases]
        for record in records(body):
            for name in attributes:
                record.pop(name, None)
        response.json = body
    return response


def neutron(switches: Switches, request: webob.Request, send: Send) -> webob.Response:
    releases = request.method == "DELETE" and re.fullmatch(r"/v2\.0/floatingips/[^/]+", request.path_info)
    if releases and switches.get("keep_floating_ips"):
        return neutron_error(403, "PolicyNotAuthorized", "rule:delete_floatingip is disallowed by policy")
    if missing := switches.get("no_extensions"):
        return without_extensions(missing, request, send)
    return send()


def octavia(switches: Switches, request: webob.Request, send: Send) -> webob.Response:
    """The project sees only its own providers, of which the first is its default."""
    providers, path = switches.get("providers") or ["lab"], request.path_info.rstrip("/")
    if request.method == "POST" and path.endswith("/loadbalancers"):
        request.json = {"loadbalancer": {"provider": providers[0]} | request.json["loadbalancer"]}
    response = send()
    if path.endswith("/providers") and (body := document(response)):
        response.json = {"providers": [each for each in body["providers"] if each["name"] in providers]}
    return response


def serve(service: str, project: str | None, asked: str | None, request: webob.Request, app: Any) -> webob.Response:
    def send() -> webob.Response:
        # Routers rewrite the path in the environment, so they get a copy.
        return webob.Request(request.environ.copy()).get_response(app)

    if project is None:
        return send()
    switches = control.read(project)["switches"]
    match service:
        case "keystone":
            return keystone(project, switches, request, send)
        case "nova":
            return nova(asked, switches, request, send)
        case "neutron":
            return neutron(switches, request, send)
        case "octavia":
            return octavia(switches, request, send)
    return send()
