"""The pytest plugin. Every run loads it, so it imports only pytest until a fixture is used.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from kubejam import Cluster

_PACKAGES = {
    "kubejam",
    "kubejam_apiserver",
    "kubejam_base",
    "kubejam_etcdshim",
    "kubejam_kubelet",
    "kubejam_wire",
}
_OWN: pytest.StashKey[Cluster] = pytest.StashKey()
_MADE: pytest.StashKey[list[Cluster]] = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kubejam(nodes, release, speed, controllers, authorization_mode, ...): arguments for kubejam_cluster",
    )


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would compile every module of ours anew to rewrite its asserts, which costs a second
    # wherever it cannot keep the result. It has no public way to decline.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).difference_update(_PACKAGES)


@pytest.fixture
def kubejam_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A fresh kubejam.Cluster, which KUBECONFIG names. Configure it with @pytest.mark.kubejam."""
    from kubejam.cluster.environment import default_kubeconfig, removing_folders_on_signal

    with (
        removing_folders_on_signal(),
        _from_markers(request.node) as cluster,
        default_kubeconfig(cluster.kubeconfig),
    ):
        request.node.stash[_OWN] = cluster
        yield cluster
        del request.node.stash[_OWN]


@pytest.fixture(scope="session")
def kubejam_cluster_factory(request: pytest.FixtureRequest) -> Iterator[Callable[..., Cluster]]:
    """Starts a kubejam.Cluster with the given arguments. It runs until its `with` or the session ends."""
    from kubejam import Cluster
    from kubejam.cluster.environment import removing_folders_on_signal

    made = request.config.stash.setdefault(_MADE, [])

    def start(*args: Any, **options: Any) -> Cluster:
        cluster = Cluster(*args, **options)
        stack.callback(cluster.stop)
        cluster.start()
        made.append(cluster)
        return cluster

    with removing_folders_on_signal(), ExitStack() as stack:
        yield start


@pytest.fixture
def kubejam_explore(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Runs `kubejam explore` with the file's keys as arguments, and fails the test on a finding."""
    from functools import partial

    from kubejam.explore.fixture import explore_in_test

    return partial(explore_in_test, request.path.parent)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Any:
    report = (yield).get_result()
    if not report.failed:
        return
    clusters = [item.stash[_OWN]] if _OWN in item.stash else []
    if "kubejam_cluster_factory" in getattr(item, "fixturenames", ()):
        clusters += item.config.stash.get(_MADE, [])
    for cluster in clusters:
        report.sections.extend(cluster._postmortem())


def _from_markers(item: pytest.Item) -> Cluster:
    """Make a Cluster. For each argument, a test's own marker wins over its class's and its module's."""
    from inspect import signature

    from kubejam import Cluster

    known = signature(Cluster).parameters
    options: dict[str, Any] = {}
    try:
        for marker in reversed(list(item.iter_markers("kubejam"))):
            if marker.args:
                raise TypeError("name each argument, as in kubejam(nodes=2)")
            options |= marker.kwargs
        if unknown := options.keys() - known.keys():
            raise TypeError(f'there is no argument "{min(unknown)}"; choose from: {", ".join(known)}')
        return Cluster(**options)
    except (TypeError, ValueError) as error:
        problem = f"@pytest.mark.kubejam: {error}"
    pytest.fail(problem, pytrace=False)
