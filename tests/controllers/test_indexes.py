from hypothesis import given
from hypothesis import strategies as st

from kubejam_apiserver.controllers.jobs.indexes import Indexes, open_indexes

SOME = st.lists(st.integers(0, 15))


def indexes_of(numbers):
    indexes = Indexes("", 16)
    for number in numbers:
        indexes.add(number)
    return indexes


def test_runs_of_three_or_more_are_spelled_as_ranges():
    assert str(indexes_of([6, 0, 2, 5, 1, 9])) == "0-2,5,6,9"
    assert str(Indexes("0-7,9", 5)) == "0-4"


@given(SOME, SOME)
def test_indexes_behave_as_a_set(succeeded, failed):
    first, second = Indexes(str(indexes_of(succeeded)), 16), indexes_of(failed)
    assert len(first) == len(set(succeeded))
    assert first.count_shared(second) == len(set(succeeded) & set(failed))
    assert list(open_indexes(16, first, second)) == sorted(set(range(16)) - {*succeeded, *failed})
