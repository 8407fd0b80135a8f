"""What counts as a difference from the healthy runs."""

import base64
import random
import time
import uuid
from datetime import UTC, datetime

import pytest

from kubejam.explore.ignoring import Ignore, Ignored
from kubejam.explore.judging.baseline import Baseline
from kubejam.explore.judging.state import State
from kubejam.explore.plans import derive_plans
from kubejam.explore.trace import Change, Ref, StepRecord, Trace, Write


class History:
    """A run of one step, whose random values come from a seed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.trace = Trace()
        self.objects = {}

    def word(self):
        return "".join(self.random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))

    def put(self, name, metadata=None, **fields):
        old = self.objects.get(name)
        uid = old["metadata"]["uid"] if old else str(uuid.UUID(int=self.random.getrandbits(128)))
        new = {"kind": "Thing", "metadata": {"name": name, "uid": uid, **(metadata or {})}, **fields}
        self.objects[name] = new
        ref = Ref("things", "", name)
        self.trace.writes.append(Write(1, "create", ref, "", frozenset(), False, len(self.trace.changes)))
        self.trace.changes.append(Change(1, "controller", ref, old, new))
        return uid

    def remove(self, name):
        self.trace.changes.append(
            Change(1, "controller", Ref("things", "", name), self.objects.pop(name), None)
        )

    def play(self, script, faulty):
        script(self, faulty)
        ends = (0, len(self.trace.changes))
        self.trace.steps = [StepRecord("", end, 0, 0, frozenset()) for end in ends]
        return self.trace


def learn(script):
    return Baseline([History(seed).play(script, False) for seed in range(3)], quiet=1)


def differences(script, seed=3, outdated_from=None):
    baseline = learn(script)
    state = State(History(seed).play(script, True).changes, baseline.vocabulary, outdated_from)
    return [each.text for each in baseline.differences(1, state, may_do_less=outdated_from is not None)]


def test_random_names_tokens_times_and_orders_make_no_difference():
    def script(run, faulty):
        now = time.time() + 4000 * faulty  # The healthy runs share their times.
        moment = datetime.fromtimestamp(now, UTC)
        names = [f"web-{run.word()}" for _ in range(3)]
        uids = [
            run.put(name, {"labels": {f"id-{run.word()}": name}}, index=i) for i, name in enumerate(names)
        ]
        run.put(
            "owner",
            {"generation": 2 + faulty},
            observedGeneration=2 + faulty,
            children=sorted(names),
            order=["a", "b"][:: -1 if faulty else 1],
            message=f"made {names[0]} ({uids[0]}) at {moment.isoformat()} in {run.random.random():.3f}s",
            times=[int(now), now, int(now * 1000), moment.ctime(), f"backup-{moment:%Y%m%d-%H%M%S}"],
            token=base64.b64encode(run.random.randbytes(32)).decode(),
            reconcileCount=2 + faulty,
            milliseconds=run.random.randrange(1000) if not faulty else 2,
        )

    assert [text for seed in range(3, 30) for text in differences(script, seed)] == []


def duplicate(run, faulty):
    for _ in range(1 + faulty):
        run.put(f"web-{run.word()}")


def new_word(run, faulty):
    run.put("a", phase="Failed" if faulty else "Ready")


def stale_beside_random(run, faulty):
    run.put("a", note=f"size={2 - faulty} id={run.word()}")


def dangling_name(run, faulty):
    run.put(name := f"web-{run.word()}")
    run.put("a", child=f"web-{run.word()}" if faulty else name)


def former_owner(run, faulty):
    first = run.put("owner")
    run.remove("owner")
    second = run.put("owner")
    run.put("a", owner=first if faulty else second)


def random_but_absent(run, faulty):
    run.put("a", **({} if faulty else {"token": run.word()}))


def behind(run, faulty):
    run.put("a", {"generation": 2}, observedGeneration=2 - faulty)


def replaced(run, faulty):
    run.put("a")
    if faulty:
        run.remove("a")
        run.put("a")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (duplicate, "things web-*: there are 2, but 1 in healthy runs"),
        (new_word, 'things a: phase is "Failed", but "Ready" in healthy runs'),
        (stale_beside_random, 'but "size=2 id=<random>" in healthy runs'),
        (dangling_name, 'but "web-*" in healthy runs'),
        (former_owner, "owner is <the UID of a deleted Thing owner>, but <the UID of the Thing owner>"),
        (random_but_absent, "things a: token is absent"),
        (behind, "observedGeneration is 1, but <the current generation>"),
        (replaced, "things a was deleted once, but never in healthy runs"),
    ],
)
def test_a_real_difference_shows_through_the_random_parts(script, expected):
    assert expected in "\n".join(differences(script))


def test_an_outdated_controller_may_do_less_or_undo_its_own_work_but_may_not_replace_an_object():
    def less(run, faulty):
        if not faulty:
            run.put("a")
            run.remove("a")

    def more(run, faulty):
        less(run, not faulty)

    assert differences(less) and differences(more)
    assert differences(less, outdated_from=0) == differences(more, outdated_from=0) == []
    assert differences(replaced, outdated_from=1)


def test_of_many_like_writes_the_first_two_and_the_last_are_tried():
    plans, _ = derive_plans(learn(lambda run, _: [run.put(f"web-{run.word()}") for _ in range(50)]))
    assert [(plan.write.name, plan.repeat) for plan in plans if plan.kind == "crash"] == [
        ("web-*", 0),
        ("web-*", 1),
        ("web-*", 49),
    ]


def test_ignored_fields_and_objects_are_removed():
    ignored = Ignored(["status.conditions.message", Ignore(resource="widgets", name="*-beat")])
    obj = {"metadata": {"name": "a"}, "status": {"conditions": [{"type": "Ready", "message": "3 tries"}]}}
    assert ignored.remove_from(obj, "widgets.example.com", "a")["status"] == {
        "conditions": [{"type": "Ready"}]
    }
    assert ignored.remove_from(obj, "widgets.example.com", "a-beat") is None
