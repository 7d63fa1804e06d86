import pytest
from support.memory_cloud import MemoryOperator
from support.memory_cluster import Cluster
from support.observations import with_ready_nodes


@pytest.fixture
def memory(monkeypatch):
    """An operator of a cloud in memory."""
    with with_ready_nodes():
        yield MemoryOperator(monkeypatch)


@pytest.fixture
def cluster(memory, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return lambda plane=3, workers=1: Cluster(memory, monkeypatch, plane, workers)
