#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from ..module_utils._edge.module import run_module
from ..module_utils._jobs.machines import INSTANCE


def main() -> None:
    run_module(INSTANCE)


if __name__ == "__main__":
    main()
