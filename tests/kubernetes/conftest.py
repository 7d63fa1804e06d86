"""One control plane for the whole run, emptied after each test."""

import pytest

from kubernetes.control_plane import BIN, ControlPlane, missing_programs
from kubernetes.kubelet import Kubelet


@pytest.fixture(scope="session")
def running_control_plane(tmp_path_factory):
    if missing := missing_programs():
        pytest.fail(f"{BIN} lacks {', '.join(missing)}: run tests/kubernetes/install", pytrace=False)
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as running:
        yield running


@pytest.fixture
def control_plane(running_control_plane):
    yield running_control_plane
    running_control_plane.start_apiserver()  # in case the test stopped it
    running_control_plane.reset()


@pytest.fixture
def kubelet(control_plane):
    with Kubelet(control_plane) as running:
        yield running
