import pytest


@pytest.fixture
def op():
    """An operator with an empty sandbox project of its own."""
    from labcloud.client import Project
    from support.driver import Operator

    project = Project.create()
    project.timing(boot=0.2, volume=0.1)
    return Operator(project)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        folder = item.path.parent.name
        if folder in ("kubernetes", "guests", "clusters"):  # these need programs or images of their own
            item.add_marker("long")
        if folder in ("kubernetes", "guests"):  # a file's tests share those
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if not config.getoption("--whole-sweep"):
        items[:] = [item for item in items if not item.get_closest_marker("variation")]


def pytest_addoption(parser):
    parser.addoption("--whole-sweep", action="store_true", help="run every trial of the fault sweep, not a sample")
