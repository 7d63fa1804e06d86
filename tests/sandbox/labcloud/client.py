"""What a test uses: a project of its own in the running sandbox. Needs only openstacksdk."""

import json
import re
import uuid
from functools import cached_property
from typing import Any, Self

from openstack.connection import Connection

from . import control, direct, holdings, quotas
from .control import Fault
from .layout import PASSWORD, REGION, folder, gated_root


def admin() -> Connection:
    """Connect as the cloud's admin, past the gate."""
    return direct.connect("admin", "admin")


class Project:
    """A project with its own request log, faults, timings and switches."""

    def __init__(self, name: str) -> None:
        """Open a project that `create` made, perhaps in another process."""
        facts = json.loads((folder(name) / "project.json").read_text())
        self.name = self.cloud = name
        self.id, self.user, self.user_id = facts["id"], facts["user"], facts["user_id"]
        self.auth = direct.credentials(name, self.user) | {"auth_url": f"{gated_root('keystone', name)}/v3"}
        self.profile = {"auth": dict(self.auth), "region_name": REGION}
        self.clouds_file = folder(name) / "clouds.yaml"
        self._api = direct.Api(name, self.user)
        self._log_offset = 0

    @classmethod
    def create(cls, name: str | None = None, user: "Project | str | None" = None) -> Self:
        """Make an empty project with one member: a new user, or another project's (`other` or `other.user`)."""
        name = name or f"t{uuid.uuid4().hex[:10]}"
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise ValueError(f"a project's name goes into URLs and paths, so it cannot be {name!r}")
        api = direct.as_admin()
        named = {"name": name, "domain_id": "default"}
        if user is None:
            member = api("keystone", "POST", "/users", {"user": named | {"password": PASSWORD}})["user"]
        else:
            (member,) = api("keystone", "GET", f"/users?name={getattr(user, 'user', user)}")["users"]
        made = api("keystone", "POST", "/projects", {"project": named})["project"]
        project = cls.enrol(name, made["id"], member["name"], member["id"])
        project._grant("member")
        return project

    @classmethod
    def enrol(cls, name: str, project_id: str, user: str, user_id: str) -> Self:
        """Give a project that Keystone already has its folder in the sandbox."""
        folder(name).mkdir(parents=True)
        control.create(name)
        folder(project_id).symlink_to(name)  # the back ends know only the id
        (folder(name) / "project.json").write_text(json.dumps({"id": project_id, "user": user, "user_id": user_id}))
        project = cls(name)
        project.clouds_file.write_text(json.dumps({"clouds": {name: project.profile}}, indent=2))  # JSON is YAML
        return project

    def __repr__(self) -> str:
        return f"Project({self.name!r})"

    @cached_property
    def sdk(self) -> Connection:
        """The member's connection, past the gate."""
        return direct.connect(self.name, self.user)

    def census(self, *kinds: str) -> holdings.Census:
        """Return the raw records of all that the project holds, or of some kinds, without the empty kinds."""
        return holdings.census(self._api, self.id, kinds or tuple(holdings.KINDS))

    def purge(self, timeout: float = 300) -> None:
        """Delete all that the project holds, and its user's key pairs."""
        holdings.purge(self._api, self.id, timeout)

    def requests(self) -> list[dict[str, Any]]:
        """Return the requests answered since the last call of this or of `writes`."""
        with (folder(self.name) / "requests.jsonl").open("rb") as log:
            log.seek(self._log_offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._log_offset += sum(map(len, lines))
        return [json.loads(line) for line in lines]

    def writes(self) -> list[dict[str, Any]]:
        """Like `requests`, less reads and logins."""
        sent = [entry for entry in self.requests() if entry["method"] not in ("GET", "HEAD")]
        return [entry for entry in sent if not (entry["method"] == "POST" and "/auth/tokens" in entry["path"])]

    def fault(self, pattern: str, action: str | int, times: int = 1, skip: int = 0) -> Fault:
        """Add a rule. `pattern` is searched in 'SERVICE METHOD PATH?QUERY', 'boot SERVER' or 'disk VOLUME'."""
        return control.add_fault(self.name, pattern, action, times, skip)

    def timing(self, boot: float | None = None, volume: float | None = None, latency: float | None = None) -> None:
        control.set_timings(self.name, boot=boot, volume=volume, latency=latency)

    def switch(self, **switches: Any) -> None:
        control.set_switches(self.name, **switches)

    def calm(self) -> None:
        """Clear the faults, switches and timings. Quotas stay."""
        control.calm(self.name)

    def quota(self, **limits: int) -> None:
        by_service: dict[str, dict[str, int]] = {}
        for name, limit in limits.items():
            by_service.setdefault(quotas.service_of(name), {})[name] = limit
        for service, own in by_service.items():
            path, key, extra = quotas.REQUESTS[service]
            direct.as_admin()(service, "PUT", f"{path}/{self.id}", {key: own | extra})

    def stock_quotas(self) -> None:
        self.quota(**{name: limit for limits in quotas.STOCK.values() for name, limit in limits.items()})

    def grant_admin(self) -> None:
        """Give the user the admin role here, from its next login on."""
        self._grant("admin")
        self.__dict__.pop("sdk", None)

    def _grant(self, role: str) -> None:
        direct.as_admin()("keystone", "PUT", f"/projects/{self.id}/users/{self.user_id}/roles/{direct.role_id(role)}")
