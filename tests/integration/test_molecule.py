"""Each role's Molecule scenario: converge, idempotence, verify and destroy in a project of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.driver import ROOT

# That one needs real guests, and is run in tests/clusters.
ROLES = sorted({path.name for path in (ROOT / "roles").iterdir()} - {"capo_kubernetes"})


@pytest.mark.parametrize(
    "role", [pytest.param(each, marks=[pytest.mark.variation] * (each != "capo_cluster")) for each in ROLES]
)
def test_the_scenario_passes(role, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path),
        "NO_COLOR": "1",
    }
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(
        ["molecule", "test", "--scenario-name", role], cwd=ROOT, env=environment, text=True, timeout=900, **streams
    )
    assert done.returncode == 0, done.stdout
    # Molecule passes over a step whose playbook it cannot find.
    first = ["Create", "Prepare"] if role == "capo_adopt" else ["Create"]
    assert re.findall(r"PLAY \[(\w+)\]", done.stdout) == [*first, "Converge", "Converge", "Verify", "Destroy"]
