import pytest
from support.memory_cloud import MemoryOperator


@pytest.fixture
def memory(monkeypatch):
    """An operator of a cloud in memory."""
    return MemoryOperator(monkeypatch)
