# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - Python 3.11 or later
  - openstacksdk 1.0 or later
  - Nova with microversion 2.53 or later
attributes:
  action_group:
    description: Use C(group/capo.infra.openstack) in C(module_defaults) to set defaults for this module.
    support: full
    membership:
      - capo.infra.openstack
  check_mode:
    description: Can run in check mode and say what would change.
  diff_mode:
    description: Returns what has changed, or would change, when run in diff mode.
notes:
  - Most options are declared C(raw) so that the module can check them itself, and report all faults together before its
    first write. Their descriptions give the type, default and choices.
  - A blank value counts as omitted. A number or a boolean may be given as text, and a list of plain values as text with
    commas.
  - A I(reference) is a name, an id, or a filter. A filter is a mapping whose keys must all hold, out of C(name), C(id),
    C(project_id), C(description), C(tags), C(tags_any), C(not_tags) and C(not_tags_any). For a subnet it also takes
    C(cidr), C(ip_version), C(gateway_ip), C(ipv6_address_mode) and C(ipv6_ra_mode). For an image, C(newest=true) picks
    the latest of several matches.
options:
  cloud:
    description:
      - The name of an entry in C(clouds.yaml), or a mapping that holds a whole entry. With a mapping, no file or
        environment variable is read.
      - If omitted, openstacksdk chooses by E(OS_CLOUD), the other C(OS_*) variables, or the only entry of its file.
    type: raw
  auth:
    description:
      - A mapping of what the authentication plugin needs, as under C(auth) in C(clouds.yaml).
      - For a password, these are C(auth_url), C(username), C(password), C(project_name), C(user_domain_name) and
        C(project_domain_name). For an application credential, they are C(auth_url), C(application_credential_id) and
        C(application_credential_secret).
      - With C(auth_url) in it, an entry of C(clouds.yaml) is used only if O(cloud) or E(OS_CLOUD) names one.
      - Passwords, secrets and tokens are masked in the result; names are not.
    type: raw
  auth_type:
    description:
      - The authentication plugin, such as V(password) or V(v3applicationcredential). The latter is implied where
        O(auth) holds C(application_credential_secret).
    type: str
  region_name:
    description: The region to work in.
    type: str
  validate_certs:
    description: Boolean. Whether to verify TLS certificates. By default as C(clouds.yaml) says, or else V(true).
    type: raw
    aliases: [verify]
  ca_cert:
    description: Path of a CA bundle to verify the cloud's certificates with.
    type: str
    aliases: [cacert]
  client_cert:
    description: Path of a TLS client certificate.
    type: str
    aliases: [cert]
  client_key:
    description: Path of the client certificate's key.
    type: str
    aliases: [key]
  interface:
    description:
      - Which endpoints of the catalog to use, V(public), V(internal) or V(admin). By default as C(clouds.yaml) says, or
        else V(public).
    type: raw
    aliases: [endpoint_type]
  api_timeout:
    description: Integer, 1 to 3600. Seconds to wait for one reply. By default as C(clouds.yaml) says, or else V(180).
    type: raw
  request_log:
    description:
      - Path of a file that gets a line for each request, with its time, method, URL and outcome. Headers and bodies are
        never written.
    type: str
"""
