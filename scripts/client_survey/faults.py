"""The faults of the survey. Each is given a prepared trial, and the version of the client's list."""

from functools import partial

from scripts.client_survey.trial import WATCH


def _on_the_open_watch(trial, _, **rule):
    trial.open_watch()
    trial.cluster.fault(rule, match=WATCH, at="now")


def _on_the_first_watch(trial, _, **rule):
    trial.cluster.fault(rule, match=WATCH)
    trial.start_client()


def _restart(trial, _):
    trial.open_watch()
    trial.cluster.restart(downtime=1)


def _rotation(trial, _):
    trial.open_watch()
    trial.cluster.rotate_token()
    trial.cluster.fault("end_body", match=WATCH, at="now")


def _expiry(trial, version, form=None):
    """Between the list and the watch, an object is deleted and the history compacted."""
    cluster = trial.cluster
    with cluster.fault("delay", match=WATCH, at="request"):
        if form:
            expired = WATCH | {"query": {"resourceVersion": version}}
            cluster.fault("expire_watch", match=expired, form=form, at="request")
        trial.start_client()
        cluster.delete("configmap/doomed")
        cluster.fault("compact")


FAULTS = {
    "end": partial(_on_the_open_watch, fault="end_body"),
    "fin": partial(_on_the_open_watch, fault="disconnect", mode="fin"),
    "rst": partial(_on_the_open_watch, fault="disconnect", mode="rst"),
    "silence": partial(_on_the_open_watch, fault="delay"),
    "restart": _restart,
    "rotation": _rotation,
    "410-event": _expiry,
    "410-status": partial(_expiry, form="status"),
    "410-empty": partial(_expiry, form="empty"),
    "429": partial(_on_the_first_watch, fault="respond", status=429, headers={"Retry-After": "1"}, times=2),
    "503": partial(_on_the_first_watch, fault="respond", status=503, body="no healthy upstream", times=1),
    "half-event": partial(_on_the_first_watch, fault="end_body", after_bytes=100, times=1),
    "split-character": partial(_on_the_first_watch, fault="rechunk"),
}
