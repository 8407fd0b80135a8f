"""pip install kubernetes pytest, then: pytest examples/watch_loop"""

import pytest
from mirror import Mirror

WATCH = {"verb": "watch", "resource": "configmaps"}

pytestmark = pytest.mark.kubejam(nodes=0, controllers="none")


def configmap(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": "v"}}


@pytest.fixture
def mirror(kubejam_cluster):
    kubejam_cluster.apply(configmap("old"))
    running = Mirror(kubejam_cluster.kubeconfig)
    running.start()
    kubejam_cluster.wait(lambda: kubejam_cluster.journal(**WATCH, status=200))
    yield running
    running.stopping.set()
    kubejam_cluster.stop()
    running.join()


@pytest.mark.parametrize("form", ["event", "status", "empty"])
def test_it_lists_again_whichever_way_a_watch_expires(kubejam_cluster, mirror, form):
    kubejam_cluster.apply(configmap("new"))
    kubejam_cluster.wait(lambda: "new" in mirror.data)

    expiry = kubejam_cluster.fault("expire_watch", match=WATCH, form=form, times=1)

    kubejam_cluster.wait(lambda: kubejam_cluster.journal(verb="list"), lambda lists: len(lists) == 2)
    assert expiry.fired == 1


def test_it_forgets_what_was_deleted_while_it_was_away(kubejam_cluster, mirror):
    kubejam_cluster.apply(configmap("new"))
    kubejam_cluster.wait(lambda: "new" in mirror.data)

    # End its watch and hold the next one at the door, until the history that it needs is gone.
    with kubejam_cluster.fault("delay", match=WATCH, at="request") as held:
        kubejam_cluster.fault("end_body", match=WATCH, at="now")
        kubejam_cluster.wait(lambda: held.fired)
        kubejam_cluster.delete("configmap/old")
        kubejam_cluster.fault("compact")

    kubejam_cluster.wait(lambda: set(mirror.data), lambda names: names == {"new"})
    assert len(kubejam_cluster.journal(verb="list")) == 2
