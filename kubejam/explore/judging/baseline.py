"""What the healthy runs have in common, and where they differ from each other."""

from collections.abc import Iterable, Sequence

import msgspec

from kubejam.explore.judging.compare import compare
from kubejam.explore.judging.fields import dotted
from kubejam.explore.judging.state import State, general_ref
from kubejam.explore.judging.words import Vocabulary, words_in
from kubejam.explore.trace import EXISTENCE, WHOLE_RUN, Difference, FieldPath, Ref, Trace, Write

_TOLERATED_SHARE = 1 / 3


class WriteName(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names a write so that it can be found in another run, where retries and resyncs come differently."""

    verb: str
    resource: str
    namespace: str
    name: str
    subresource: str = ""
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        subject = Ref(self.resource, self.namespace, self.name)
        more = ", ..." if len(self.fields) > 3 else ""
        changed = ", ".join(self.fields[:3]) + more or self.subresource
        return f"{self.verb} of {subject} ({changed})" if changed else f"{self.verb} of {subject}"


class Baseline:
    def __init__(self, runs: Sequence[Trace], quiet: float) -> None:
        self.runs = runs
        self.quiet = quiet
        """How long the store must be unchanged before this controller can be taken to have finished."""
        self.vocabulary = Vocabulary(set.intersection(*map(_words, runs)))
        self.varying: dict[tuple[Ref, FieldPath], Difference] = {}
        """Whatever has differed between runs without a fault, with one example for each."""
        self._optional: set[tuple[Ref, FieldPath]] = set()
        self._states = [self._state(runs[0], step) for step in range(len(runs[0].steps))]
        for run in runs[1:]:
            for step in range(min(len(run.steps), len(self._states))):
                self.allow(self.differences_after(run, step))

    @property
    def last_step(self) -> int:
        return len(self._states) - 1

    @property
    def unsteady(self) -> list[Difference]:
        """The objects that exist in one healthy run and not in another."""
        return [example for (_, aspect), example in self.varying.items() if aspect == EXISTENCE]

    @property
    def is_usable(self) -> bool:
        """Whether the healthy runs agree well enough for a comparison with them to mean something."""
        final = [self._state(run, len(run.steps) - 1) for run in self.runs]
        managed = set().union(*(state.managed for state in final))
        same_steps = len({len(run.steps) for run in self.runs}) == 1
        return same_steps and len(self.unsteady) < max(1, len(managed) * _TOLERATED_SHARE)

    def allow(self, differences: Iterable[Difference]) -> None:
        """Stop comparing what has differed in a run without a fault."""
        for difference in differences:
            if difference.subject != WHOLE_RUN:
                self.varying.setdefault(difference.place, difference)
                if difference.found is None:
                    self._optional.add(difference.place)

    def excuses(self, difference: Difference) -> bool:
        """A field whose value varies must still be there, unless a healthy run has lacked it too."""
        return difference.place in (self._optional if difference.found is None else self.varying)

    def differences(self, step: int, state: State, *, may_do_less: bool = False) -> list[Difference]:
        return compare(self._states[step], state, self.excuses, may_do_less=may_do_less)

    def differences_after(self, run: Trace, step: int) -> list[Difference]:
        return self.differences(step, self._state(run, step))

    def name_of(self, write: Write) -> WriteName:
        general = self.vocabulary.name
        ref = general_ref(write.ref, {"metadata": {}}, self.vocabulary)
        paths = {tuple(map(general, path)) for path in write.fields}
        fields = sorted(dotted(path) for path in paths if (ref, path) not in self.varying)
        return WriteName(write.verb, *ref, write.subresource, tuple(fields))

    def fewest_writes(self, step: int) -> int:
        return min(sum(write.step == step for write in run.writes) for run in self.runs)

    def watched(self, step: int) -> frozenset[str]:
        """Return the resources that the controller was watching after a step in every healthy run."""
        return frozenset.intersection(*(run.steps[step].watched for run in self.runs))

    def _state(self, run: Trace, step: int) -> State:
        return State(run.changes[: run.steps[step].end], self.vocabulary)


def _words(run: Trace) -> set[str]:
    written = {change.ref for change in run.changes if change.actor != "cluster"}
    return set(words_in([change.new if change.ref in written else [*change.ref] for change in run.changes]))
