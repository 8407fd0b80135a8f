"""What the Job controllers keep in memory about a Job."""

from kubejam_apiserver.controllers.summaries import Condition, Part, Summary

TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
CONTROLLER_NAME = "kubernetes.io/job-controller"


class _TimedCondition(Condition, frozen=True):
    last_transition_time: str | None = None


class _Spec(Part, frozen=True):
    managed_by: str = CONTROLLER_NAME
    ttl_seconds_after_finished: int | None = None


class _Status(Part, frozen=True):
    conditions: tuple[_TimedCondition, ...] = ()
    start_time: str | None = None
    completion_time: str | None = None


class Job(Summary, frozen=True):
    spec: _Spec
    status: _Status

    @property
    def outcome(self) -> _TimedCondition | None:
        """The Complete or Failed condition of a Job that has finished."""
        final = (c for c in self.status.conditions if c.type in ("Complete", "Failed") and c.status == "True")
        return next(final, None)
