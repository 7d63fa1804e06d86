# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The only use of openstacksdk: its configuration, its authentication and its HTTP session."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._model.cloud_access import SwiftLogin
from .._model.kinds import BALANCER, COMPUTE, IDENTITY, IMAGE, NETWORK, SERVICE_NAMES, VOLUME
from .._spec.connection import ConnectionSpec, secrets_in
from .._spec.problems import Failure
from .errors import CloudError


def _import_sdk_config() -> Any:
    """`openstack.config` alone. Its package would import every service's client too, a tenth of an unchanged run."""
    package = None if "openstack" in sys.modules else importlib.util.find_spec("openstack")
    if not package:
        return importlib.import_module("openstack.config")
    sys.modules["openstack"] = importlib.util.module_from_spec(package)
    try:
        return importlib.import_module("openstack.config")
    finally:  # so that whoever imports the SDK later gets all of it
        for name in [name for name in sys.modules if name.partition(".")[0] == "openstack"]:
            del sys.modules[name]


try:
    sdk_config = _import_sdk_config()
    from keystoneauth1 import exceptions as auth_errors
except ImportError:
    SDK_IMPORT_ERROR: str | None = traceback.format_exc()
else:
    SDK_IMPORT_ERROR = None

OLDEST_SDK = (1, 0)
USER_AGENT = "capo.infra/0.2.0"
DEFAULT_HTTP_TIMEOUT = 180  # Neutron can take minutes over a bulk request
_MOST_CONNECTIONS = 80


_SWIFT = "object-store"


def sdk_is_usable() -> bool:
    if SDK_IMPORT_ERROR:
        return False
    return tuple(int(part) for part in re.findall("[0-9]+", version("openstacksdk"))[:2]) >= OLDEST_SDK


class Login:
    """One authenticated session, shared by all threads."""

    def __init__(self, spec: ConnectionSpec, on_response: Callable[[Any], None]) -> None:
        loader = None
        try:
            loader = sdk_config.OpenStackConfig(load_yaml_config=not spec.inline, load_envvars=not spec.inline)
            # The SDK takes a file's only entry for the default, and would send its password to this other address.
            unasked = loader.default_cloud not in (os.environ.get("OS_CLOUD"), loader.envvar_key)
            no_entry = unasked and not spec.inline and "auth_url" in (spec.settings.get("auth") or {})
            self._region = loader.get_one(cloud=spec.cloud_name or ("" if no_entry else None), **spec.settings)
            self._session: Any = self._region.get_session()
        except Exception as error:  # the SDK, its plugins and its YAML parser each raise their own
            # A YAML error quotes the faulty line, which may hold the password.
            cause = re.sub(r"(?s)(line \d+, column \d+).*", r"\1", str(error))
            if loader and (
                blank := _blank_keys(loader.cloud_config["clouds"].get(spec.cloud_name or loader.default_cloud))
            ):
                cause = f"clouds.yaml leaves {', '.join(blank)} blank. Fill that in, or delete the line. ({cause})"
            raise Failure(
                f"The connection settings are not usable: {cause} "
                "Name an entry of clouds.yaml with `cloud` or OS_CLOUD, or give `auth`."
            ) from None
        self.secrets = set(secrets_in(self._region.config))
        for key in ("cacert", "cert", "key"):
            path = self._region.config.get(key)
            if path and not Path(path).expanduser().exists():
                raise Failure(f"The connection setting {key} must be the path of a file, and there is none there.")
        self._session.timeout = self._session.timeout or DEFAULT_HTTP_TIMEOUT
        self._session.additional_headers["User-Agent"] = self._session.user_agent = USER_AGENT
        self._session.session.hooks["response"].append(lambda response, **ignored: on_response(response))
        adapters: list[Any] = list(self._session.session.adapters.values())
        for adapter in adapters:
            adapter.init_poolmanager(len(SERVICE_NAMES), _MOST_CONNECTIONS)
        self.project_id = ""
        self.region: str | None = None
        self.is_admin = self.is_restricted = False
        self.roles: list[str] = []
        self.endpoints: dict[str, str] = {}

    @property
    def auth_url(self) -> str | None:
        return getattr(self._session.auth, "auth_url", None)

    @property
    def identity_url(self) -> str:
        return re.sub(r"/v[23](\.0)?$", "", str(self.auth_url).rstrip("/")) + "/v3"

    @property
    def interface(self) -> str:
        given = self._region.get_interface(COMPUTE) or "public"
        return str(given if isinstance(given, str) else given[0]).removesuffix("URL")

    @property
    def verify(self) -> bool | str:
        """The path of the cloud's authorities, or whether the system's are checked."""
        return self._session.verify

    def for_swift(self) -> SwiftLogin:
        access, url = self._session.auth.get_access(self._session), self._region.get_endpoint(_SWIFT)
        with suppress(auth_errors.ClientException, ValueError):
            url = url or access.service_catalog.url_for(_SWIFT, self.interface, self.region)
        self.secrets.add(access.auth_token)
        return SwiftLogin(url or "", access.auth_token, self.verify)

    def accepts(self, credential_id: str, secret: str) -> bool:
        identity = {
            "methods": ["application_credential"],
            "application_credential": {"id": credential_id, "secret": secret},
        }
        with _translated("Trying the cloud controller's credential"):
            request = {"json": {"auth": {"identity": identity}}, "authenticated": False, "log": False}
            try:
                self._session.post(f"{self.identity_url}/auth/tokens?nocatalog", **request)
            except (auth_errors.Unauthorized, auth_errors.NotFound):
                return False
        return True

    def authenticate(self) -> None:
        try:
            with _translated("Logging in"):
                self._skip_discovery()
                access = self._session.auth.get_access(self._session)
        except Failure:
            raise
        except Exception as error:  # keystoneauth raises a bare Exception for a missing password
            raise Failure(f"The credentials are not usable: {error}") from None
        if not access.project_id:
            raise Failure("The credentials are for no project: add project_name or project_id.")
        self.project_id = access.project_id
        self.is_admin = "admin" in access.role_names
        self.region = self._region.get_region_name(COMPUTE) or None
        self.roles = list(access.role_names)
        self.is_restricted = bool(access._data.get("token", {}).get("application_credential", {}).get("restricted"))
        if self.auth_url:  # all that we ask Keystone is about this user
            self.endpoints[IDENTITY] = f"{self.identity_url}/users/{access.user_id}"
        for service in (each for each in SERVICE_NAMES if each != IDENTITY):
            try:
                found = access.service_catalog.get_endpoint_data_list(
                    service_type=service,
                    interface=self._region.get_interface(service) or "public",
                    region_name=self._region.get_region_name(service) or self.region,
                )
            except ValueError:  # keystoneauth's answer for a service that only other regions have
                found = []
            # With no region named, the other services must come from the one that Nova is in.
            if found and service == COMPUTE:
                self.region = self.region or found[0].region_name
            url = self._region.get_endpoint(service) or (found[0].url if found else None)
            if url:
                self.endpoints[service] = _versioned(service, url.rstrip("/"), self.project_id)
        for service in (COMPUTE, NETWORK):
            if service not in self.endpoints:
                where = f" in region {self.region!r}" if self.region else ""
                raise Failure(f"The catalog has no {SERVICE_NAMES[service]}{where}: check region_name and interface.")

    def _skip_discovery(self) -> None:
        """An address that ends in /v3 already says which API to use."""
        plugin, auth = self._session.auth, self._region.config.get("auth") or {}
        url = str(auth.get("auth_url") or "").rstrip("/")
        if (
            hasattr(plugin, "create_plugin")
            and url.endswith("/v3")
            and not any("default_domain" in key for key in auth)
        ):
            self._session.auth = plugin.create_plugin(self._session, (3, 0), url) or plugin

    def send(self, method: str, url: str, body: Any, headers: dict[str, str]) -> Any:
        """One try. The session logs in again by itself when its token has expired."""
        with _translated(f"{method} {url.partition('?')[0]}"):
            return self._session.request(url, method, json=body, headers=headers, raise_exc=False, log=False)

    def close(self) -> None:
        self._session.session.close()


def _blank_keys(entry: Any) -> list[str]:
    items = entry.items() if isinstance(entry, dict) else ()
    return [name for key, value in items for name in ([key] if value is None else _blank_keys(value))]


def _versioned(service: str, url: str, project_id: str) -> str:
    """The API's root. Each has had one major version for years, so discovery would only cost a request."""
    if service == VOLUME:
        return url if re.search(r"/v3(/|$)", url) else re.sub(r"/v2(/.*)?$", "", url) + f"/v3/{project_id}"
    if service == COMPUTE and re.search(r"/v2\.1(/|$)", url):
        return url
    version = {COMPUTE: "v2.1", NETWORK: "v2.0", IMAGE: "v2", BALANCER: "v2.0"}[service]
    return re.sub(r"/v2(\.[0-9]+)?(/[^/]*)?$", "", url) + f"/{version}"


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except auth_errors.HttpError as error:
        raise CloudError(f"{doing}: Keystone answered {error.message}", error.http_status) from None
    except (auth_errors.ConnectionError, auth_errors.DiscoveryFailure) as error:
        # Discovery wraps a TLS error in one of its own, which blames the auth_url.
        tls = re.search("SSL exception.*", str(error), re.DOTALL)
        message = f"{doing}: {tls[0]} Check ca_cert, client_cert and client_key." if tls else f"{doing}: {error}"
        if tls and not re.search("EOF|reset", tls[0], re.IGNORECASE):
            raise Failure(message) from None
        raise CloudError(message, slow=isinstance(error, auth_errors.ConnectTimeout)) from None
    except (auth_errors.ClientException, OSError) as error:
        raise Failure(f"{doing}: {error}") from None
