# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""User data, which is text or bytes. No message may quote it: it is a secret."""

from __future__ import annotations

import gzip
import re
from typing import Any

MOST_USER_DATA = 65535 // 4 * 3  # Nova's limit counts the Base64 form
LONGEST_TEXT = 2**20


def to_user_data(value: Any) -> str | bytes:
    if not isinstance(value, (str, bytes)):
        raise ValueError(f"must be text or binary data, not a {type(value).__name__}")
    if len(value) > LONGEST_TEXT:
        raise ValueError(f"is longer than {LONGEST_TEXT} characters, and would not fit even if it were compressed")
    data = value if isinstance(value, bytes) else _bytes_in(value)
    # Bytes that are text are taken as such, so that the way they came outdates no machine.
    text = data.decode(errors="surrogateescape")
    result = data if re.search("[\x00\udc80-\udcff]", text) else text
    if (size := len(packed(result))) > MOST_USER_DATA:
        compressed = " when compressed" if isinstance(result, str) else ""
        raise ValueError(f"has {size} bytes{compressed}; Nova takes {MOST_USER_DATA} at most (65535 in Base64)")
    return result


def _bytes_in(text: str) -> bytes:
    """Ansible hands over bytes that are not UTF-8 as surrogates."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ValueError("holds half of a surrogate pair, which is no character") from None


def packed(user_data: str | bytes) -> bytes:
    """What Nova gets. cloud-init unpacks gzip by itself."""
    if isinstance(user_data, bytes):
        return user_data
    data = user_data.encode()
    return data if len(data) <= MOST_USER_DATA else gzip.compress(data, mtime=0)
