import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubejam_apiserver.quantity import canonical_quantity, parse_quantity
from kubejam_apiserver.resources.columns.column import duration
from tests.parsers import SAMPLES

quantities = st.from_regex(r"-?[0-9]{1,6}(\.[0-9]{1,3})?(m|k|G|Ki|Gi|e3)?", fullmatch=True)


@given(quantities)
def test_a_quantitys_canonical_spelling_has_its_value_and_stays(text):
    canonical = canonical_quantity(text)
    assert parse_quantity(canonical) == parse_quantity(text)
    assert canonical_quantity(canonical) == canonical


@pytest.mark.parametrize("check", SAMPLES)
def test_a_damaged_sample_is_understood_or_refused(check):
    rng, samples = random.Random(check.__name__), SAMPLES[check]
    for _ in range(1500):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randrange(4)):
            at, donor = rng.randrange(len(data) + 1), rng.choice([*samples, rng.randbytes(4), b"9" * 30])
            data[at : at + rng.randrange(4)] = donor[rng.randrange(len(donor)) :][: rng.choice((0, 1, 4, 30))]
        check(bytes(data))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (119, "119s"),
        (121, "2m1s"),
        (601, "10m"),
        (11_000, "3h3m"),
        (200_000, "2d7h"),
        (7e7, "2y80d"),
    ],
)
def test_ages_read_as_kubectl_shows_them(seconds, text):
    assert duration(seconds) == text
