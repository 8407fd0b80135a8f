from hypothesis import given, settings
from hypothesis import strategies as st

from kubejam_apiserver.calls import WebhookCall
from kubejam_apiserver.front.journal.entry import Action, Client, Record
from kubejam_apiserver.front.journal.index import MatchIndex
from kubejam_apiserver.front.journal.match import Match

texts = st.sampled_from(["a", "b", "ab", "a.b", "a/b"])
patterns = st.lists(texts | st.sampled_from(["*", "a*", "*b", "!a", "!*b"]), min_size=1, max_size=3)
keys = dict.fromkeys(("resource", "name", "namespace", "user", "user_agent"), patterns)
matches = st.fixed_dictionaries({}, optional=keys | {"query": st.fixed_dictionaries({"limit": patterns})})


@st.composite
def records(draw):
    action = Action("GET", "get", draw(texts), draw(texts), draw(st.sampled_from(["", "b"])), "")
    client = Client(1, "HTTP/2", draw(texts), draw(texts))
    return Record(1, client, action, draw(st.sampled_from(["/", "/?limit=a"])), draw(texts), draw(texts))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(matches.map(Match), max_size=12), st.lists(records(), min_size=1, max_size=6))
def test_the_index_finds_what_trying_each_match_would(matches, records):
    index = MatchIndex(enumerate(matches))
    for record in records:
        assert list(index.find(record)) == [number for number, match in enumerate(matches) if match(record)]


def test_a_call_to_a_webhook_fits_only_matches_that_ask_for_one():
    given = [
        {},
        {"resource": "pods"},
        {"verb": "webhook"},
        {"webhook": "*.example.com"},
        {"webhook": "other"},
    ]
    call = Record.of_call(1, WebhookCall("check.example.com", "/", resource="pods"))
    assert list(MatchIndex(enumerate(map(Match, given))).find(call)) == [2, 3]
