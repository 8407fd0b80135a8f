import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubejam_apiserver import selectors
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.columns.column import duration
from kubejam_apiserver.resources.quantity import canonical_quantity, parse_quantity
from kubejam_apiserver.routes.protobuf import ProtobufError, decode_body
from kubejam_apiserver.status import StatusError
from tests.contract.protobuf import envelope, proto

quantities = st.from_regex(r"-?[0-9]{1,6}(\.[0-9]{1,3})?(m|k|G|Ki|Gi|e3)?", fullmatch=True)
messages = st.recursive(
    st.binary(max_size=4) | st.integers(0, 2**64 - 1),
    lambda inner: st.lists(st.tuples(st.integers(1, 9), inner), max_size=3).map(lambda f: proto(*f)),
)


@given(quantities)
def test_a_quantitys_canonical_spelling_has_its_value_and_stays(text):
    canonical = canonical_quantity(text)
    assert parse_quantity(canonical) == parse_quantity(text)
    assert canonical_quantity(canonical) == canonical


@given(st.text(" ,=!()<>ain1\\/", max_size=12))
def test_any_selector_is_understood_or_refused(text):
    for parse in (selectors.parse_labels, lambda t: selectors.parse_fields(t, ["a"])):
        try:
            assert selectors.all_hold(parse(text), {"a": "1"}) in (True, False)
        except StatusError as error:
            assert error.code == 400


@given(messages.filter(lambda message: isinstance(message, bytes)))
def test_any_protobuf_body_is_understood_or_refused(message):
    with contextlib.suppress(ProtobufError):
        body = envelope("v1", "Pod", message)["body"]
        assert decode_body(body, builtin.struct("io.k8s.api.core.v1.Pod"))["kind"] == "Pod"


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
