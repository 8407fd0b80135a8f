"""Takes the place of the pytest-kind plugin, which kr8s's suite uses to start its cluster."""


def pytest_addoption(parser):
    parser.addoption("--keep-cluster", action="store_true", default=True)
