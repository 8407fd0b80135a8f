"""The code under test: an operator that runs PostgreSQL with one primary and some replicas."""

import logging
import queue
import threading
import time

from lightkube import ApiError, Client
from lightkube.generic_resource import create_namespaced_resource
from lightkube.resources.apps_v1 import StatefulSet
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod, Service
from lightkube.types import PatchType

Database = create_namespaced_resource("example.com", "v1", "Database", "databases")

LABEL = "example.com/database"
REPLAYED_BYTES = ["psql", "-Atc", "SELECT pg_last_wal_replay_lsn() - '0/0'"]
PROMOTE = ["pg_ctl", "promote"]

client = Client(field_manager="database-operator")


def reconcile(name):
    database = client.get(Database, name)
    client.apply(stateful_set(database))
    pods = list(client.list(Pod, labels={LABEL: name, "role": "server"}))
    ready = [pod.metadata.name for pod in pods if is_ready(pod)]

    primary = (database.status or {}).get("primary")
    if primary is None and f"{name}-0" in ready:
        primary = f"{name}-0"
    elif primary and primary not in ready and ready:
        primary = fail_over(ready)
    if primary:
        client.apply(service(database, primary))

    problem = next(filter(None, map(find_problem, pods)), None)
    phase = "Failing" if problem else "Ready" if len(ready) == database.spec["instances"] else "Starting"
    status = {"phase": phase, "message": problem, "primary": primary}
    if "backup" in database.spec and client.apply(backup_job(database)).status.succeeded:
        status["lastBackup"] = database.spec["backup"]
    client.patch(Database.Status, name, {"status": status}, patch_type=PatchType.MERGE)


def fail_over(replicas):
    """Promote the replica that has lost the least data, and return its name."""
    best = max(replicas, key=lambda pod: int(run(pod, REPLAYED_BYTES)))
    run(best, PROMOTE)
    return best


def run(pod, command):
    return client.exec(pod, command=command, stdout=True, stderr=True, raise_on_error=True).stdout


def is_ready(pod):
    return any(each.type == "Ready" and each.status == "True" for each in pod.status.conditions or ())


def find_problem(pod):
    """Return the reason why the pod's server cannot run, or None."""
    name = pod.metadata.name
    for container in pod.status.containerStatuses or ():
        reason = container.state.waiting and container.state.waiting.reason
        if reason in ("ErrImagePull", "ImagePullBackOff"):
            return f"{name} cannot pull {container.image}"
        if reason == "CrashLoopBackOff":
            return f"{name} keeps crashing: {''.join(client.log(name, tail_lines=1)).strip()}"
    return None


def stateful_set(database):
    labels = {LABEL: database.metadata.name, "role": "server"}
    mount = {"name": "data", "mountPath": "/var/lib/postgresql/data"}
    server = {"name": "postgres", "image": database.spec["image"], "volumeMounts": [mount]}
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": database.spec["storage"]}},
    }
    spec = {
        "replicas": database.spec["instances"],
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [server]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return owned_by(database, StatefulSet, spec)


def service(database, primary):
    spec = {"selector": {"statefulset.kubernetes.io/pod-name": primary}, "ports": [{"port": 5432}]}
    return owned_by(database, Service, spec)


def backup_job(database):
    dump = {"name": "dump", "image": "example.com/pg-backup:1", "args": ["--host", database.metadata.name]}
    spec = {"template": {"spec": {"restartPolicy": "OnFailure", "containers": [dump]}}}
    return owned_by(database, Job, spec, suffix=f"-{database.spec['backup']}")


def owned_by(database, kind, spec, suffix=""):
    name = database.metadata.name
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": name, "uid": database.metadata.uid}
    metadata = {"name": name + suffix, "labels": {LABEL: name}, "ownerReferences": [owner]}
    return kind.from_dict({"metadata": metadata, "spec": spec})


def main():
    changed = queue.SimpleQueue()

    def watch(kind, labels=None):
        for _, obj in client.watch(kind, labels=labels):
            changed.put(obj.metadata.labels[LABEL] if labels else obj.metadata.name)

    for arguments in ((Database,), (Pod, {LABEL: None}), (Job, {LABEL: None})):
        threading.Thread(target=watch, args=arguments, daemon=True).start()
    while True:
        for name in {changed.get(), *(changed.get() for _ in range(changed.qsize()))}:
            try:
                reconcile(name)
            except ApiError as error:
                if error.status.code != 404:
                    logging.warning("%s will be tried again: %s", name, error)
                    time.sleep(0.5)
                    changed.put(name)


if __name__ == "__main__":
    main()
