"""pip install lightkube pytest, then: pytest examples/database_operator"""

import sys
import threading
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# The preset brings a default StorageClass and RBAC. `strict` fails a test that needs more than is emulated.
pytestmark = pytest.mark.kubejam(preset="kind", strict=True)


@pytest.fixture
def cluster(kubejam_cluster):
    """A cluster in which the operator runs, with only the permissions that its Role gives it."""
    kubejam_cluster.apply(HERE / "deploy.yaml")
    kubejam_cluster.run_operator(
        sys.executable, HERE / "database_operator.py", service_account="database-operator"
    )
    return kubejam_cluster


def create_database(cluster, image="postgres:17", **spec):
    cluster.apply(
        {
            "apiVersion": "example.com/v1",
            "kind": "Database",
            "metadata": {"name": "shop"},
            "spec": {"image": image, **spec},
        }
    )


def wait_for_status(cluster, **expected):
    return cluster.wait("database/shop", lambda found: expected.items() <= found["status"].items())["status"]


def test_a_crash_loop_is_reported_with_the_last_line_of_the_log(cluster):
    cluster.pod_behaviour(
        match={"pod": "shop-1"},
        logs=["starting PostgreSQL 17", "FATAL: could not write lock file"],
        run_for=0,
        exit_code=1,
    )
    create_database(cluster)

    status = wait_for_status(cluster, phase="Failing", primary="shop-0")
    assert status["message"] == "shop-1 keeps crashing: FATAL: could not write lock file"


def test_a_mistyped_image_is_reported_and_can_be_corrected(cluster):
    cluster.pod_behaviour(match={"image": "postgres:71"}, image_pull_error="manifest unknown")
    create_database(cluster, image="postgres:71", instances=1)
    assert wait_for_status(cluster, phase="Failing")["message"] == "shop-0 cannot pull postgres:71"

    cluster.patch("database/shop", {"spec": {"image": "postgres:17"}})
    assert "message" not in wait_for_status(cluster, phase="Ready")


def test_the_volume_outlives_the_database(cluster):
    create_database(cluster, instances=1, storage="5Gi")
    wait_for_status(cluster, phase="Ready")
    (volume,) = cluster.get("persistentvolumes")
    assert volume["spec"]["capacity"] == {"storage": "5Gi"}

    cluster.delete("database/shop")
    cluster.wait("pod/shop-0", "deleted")
    create_database(cluster, instances=1, storage="5Gi")
    wait_for_status(cluster, phase="Ready")
    assert cluster.get("pvc/data-shop-0")["spec"]["volumeName"] == volume["metadata"]["name"]


def test_a_backup_counts_only_once_its_job_has_succeeded(cluster):
    uploaded = threading.Event()
    cluster.pod_behaviour(
        match={"image": "example.com/pg-backup"}, on_start=lambda _: uploaded.wait(30), run_for=0
    )
    create_database(cluster)
    wait_for_status(cluster, phase="Ready")

    cluster.patch("database/shop", {"spec": {"backup": "friday"}})
    cluster.wait("job/shop-friday", lambda job: job["status"]["active"])
    assert "lastBackup" not in cluster.get("database/shop")["status"]

    uploaded.set()
    wait_for_status(cluster, lastBackup="friday")


def test_the_replica_with_the_most_data_takes_over(cluster):
    promoted = []

    def promote(call):
        promoted.append(call.container.pod["metadata"]["name"])

    cluster.pod_behaviour(
        match={"image": "postgres"}, exec=[{"command": ["pg_ctl", "promote"], "reply": promote}]
    )
    cluster.pod_behaviour(match={"pod": "shop-1"}, exec=[{"command": ["psql", "..."], "stdout": "900\n"}])
    cluster.pod_behaviour(match={"pod": "shop-2"}, exec=[{"command": ["psql", "..."], "stdout": "1000\n"}])
    create_database(cluster)
    wait_for_status(cluster, phase="Ready", primary="shop-0")

    cluster.container("pod/shop-0").set_ready(False)

    wait_for_status(cluster, primary="shop-2")
    assert promoted == ["shop-2"]
    cluster.wait(
        "endpoints/shop", lambda found: found["subsets"][0]["addresses"][0]["targetRef"]["name"] == "shop-2"
    )
