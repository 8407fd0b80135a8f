import pytest

from tests.contract.probe import BAD_REQUEST, INVALID, dig, has, rv
from tests.objects import event, names, pod, secret, service


def test_list_is_typed_and_sorted_by_name(t):
    has(t.get(t.secrets), {"kind": "SecretList", "apiVersion": "v1", "items": []})
    for name in "cab":
        t.post(t.secrets, secret(name))
    assert (names(t.get(t.secrets))) == (["a", "b", "c"])


def test_selector_label_equality(t):
    for item in secret("a", tier="web", env="prod"), secret("b", tier="db"), secret("c"):
        t.post(t.secrets, item)
    for selector, wanted in {
        "tier=web": "a",
        "tier==db": "b",
        "tier!=web": "bc",
        "tier=db,env=prod": "",
    }.items():
        assert ((selector, names(t.get(t.secrets, labelSelector=selector)))) == ((selector, list(wanted)))


def test_selector_label_sets_and_existence(t):
    for item in secret("a", tier="web"), secret("b", tier="db"), secret("c"):
        t.post(t.secrets, item)
    for selector, wanted in {"tier in (web, db),tier": "ab", "tier notin (web)": "bc", "!tier": "c"}.items():
        assert ((selector, names(t.get(t.secrets, labelSelector=selector)))) == ((selector, list(wanted)))


def test_selector_errors_are_bad_requests(t):
    t.get(t.secrets, labelSelector="tier in web", want=BAD_REQUEST)
    t.get(t.cms, fieldSelector="data.k=1", want=BAD_REQUEST)


def test_selector_pod_fields(t):
    t.post(t.pods, pod("a"))
    t.post(t.pods, pod("b", nodeName=t.ns))
    assert (names(t.get(t.pods, fieldSelector="spec.nodeName="))) == (["a"])
    assert (
        names(t.get(t.pods, fieldSelector="status.phase!=Succeeded,status.phase!=Failed,metadata.name!=b"))
    ) == (["a"])


def test_page_through_a_list(t):
    for name in "abc":
        t.post(t.secrets, secret(name))
    first = t.get(t.secrets, limit=2)
    assert ((names(first), dig(first, "metadata.remainingItemCount"))) == ((["a", "b"], 1))
    last = t.get(t.secrets, limit=2, **{"continue": first["metadata"]["continue"]})
    assert ((names(last), dig(last, "metadata.continue"))) == ((["c"], None))


def test_page_two_comes_from_the_same_snapshot(t):
    for name in "abc":
        t.post(t.secrets, secret(name))
    first = t.get(t.secrets, limit=1)
    t.delete(f"{t.secrets}/b")
    t.post(t.secrets, secret("d"))
    rest = t.get(t.secrets, limit=9, **{"continue": first["metadata"]["continue"]})
    assert ((names(rest), rv(rest))) == ((["b", "c"], rv(first)))


@pytest.mark.parametrize(
    ("selector", "wanted"),
    [
        ("n>1", "b"),
        ("n<2", "a"),
        ("n=", "c"),
        (" n in ( 1 , 2 ) , n != 2 ", "a"),
        ("n notin (1,2)", "cd"),
        ("", "abcd"),
    ],
)
def test_more_label_selectors(t, selector, wanted):
    for item in secret("a", n="1"), secret("b", n="2"), secret("c", n=""), secret("d"):
        t.post(t.secrets, item)
    assert names(t.get(t.secrets, labelSelector=selector)) == list(wanted)


@pytest.mark.parametrize("selector", ["a,", "=b", "a=b=c", "a in (b", "a b", "a>b", "a=-", "!a=b", "a/b/c"])
def test_a_malformed_label_selector(t, selector):
    t.get(t.secrets, labelSelector=selector, want=BAD_REQUEST)


def test_field_selectors_of_other_kinds(t):
    t.post(t.secrets, secret() | {"type": "example.com/own"})
    t.post(t.secrets, secret("b"))
    t.post(t.events, event(t.ns, "e", about="x"))
    t.post(t.services, service(clusterIP="None"))
    assert names(t.get(t.secrets, fieldSelector="type==Opaque")) == ["b"]
    assert names(t.get(t.events, fieldSelector="involvedObject.name=x,involvedObject.kind=Pod")) == ["e"]
    assert names(t.get(t.services, fieldSelector="spec.clusterIP!=None")) == []
    assert names(t.get("/api/v1/secrets", fieldSelector=f"metadata.namespace={t.ns},metadata.name=a")) == [
        "a"
    ]


def test_pages_of_a_selection_hold_only_matches_and_no_count(t):
    for name in "abcde":
        t.post(t.secrets, secret(name, vowel=str(name in "ae")))
    first = t.get(t.secrets, limit=1, labelSelector="vowel=True")
    assert (names(first), dig(first, "metadata.remainingItemCount")) == (["a"], None)
    rest = t.get(
        t.secrets, limit=1, labelSelector="vowel=True", **{"continue": first["metadata"]["continue"]}
    )
    assert (names(rest), dig(rest, "metadata.continue")) == (["e"], None)
    t.get(
        t.secrets, resourceVersion=rv(first), want=BAD_REQUEST, **{"continue": first["metadata"]["continue"]}
    )


def test_items_leave_their_kind_to_the_list(t):
    t.post(t.secrets, secret())
    has(t.get(t.secrets), {"items.0.kind": None, "items.0.apiVersion": None, "items.0.type": "Opaque"})


@pytest.mark.parametrize(
    ("query", "want"),
    [
        ({"continue": "x"}, BAD_REQUEST),
        ({"limit": "x"}, BAD_REQUEST),
        ({"resourceVersionMatch": "Exact"}, INVALID),
        ({"resourceVersionMatch": "Exact", "resourceVersion": "0"}, INVALID),
        ({"resourceVersionMatch": "Newest", "resourceVersion": "1"}, INVALID),
        ({"resourceVersionMatch": "Exact", "resourceVersion": "999999999"}, (504, "Timeout")),
        ({"sendInitialEvents": "true"}, INVALID),
        ({"sendInitialEvents": "true", "watch": "true"}, INVALID),
    ],
)
def test_list_options_that_are_refused(t, query, want):
    t.get(t.secrets, want=want, **query)
