import pytest
import yaml

from kubejam_apiserver.front.audit.policy import Attributes, parse_policy
from kubejam_apiserver.users import User
from kubejam_base.errors import BadInput

HEAD = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
ANN = User("ann", ("dev", "system:authenticated"))
REQUESTS = {
    "pod": Attributes(ANN, "get", "", "", "pods", "", "web", "p"),
    "log": Attributes(ANN, "get", "", "", "pods", "log", "web", "p"),
    "scale": Attributes(ANN, "update", "", "apps", "deployments", "scale", "db", "d"),
    "nodes": Attributes(User("bob", ()), "list", "", "", "nodes"),
    "health": Attributes(ANN, "get", "/healthz/etcd"),
    "refused": Attributes(None, "post", "/version"),
}


@pytest.mark.parametrize(
    ("rule", "matched"),
    [
        ("{}", "pod log scale nodes health refused"),
        ("{users: [bob], verbs: null}", "nodes"),
        ("{userGroups: [ops, dev], verbs: [get]}", "pod log health"),
        ("{namespaces: [web]}", "pod log"),
        ("{namespaces: ['']}", "nodes"),
        ("{resources: [{group: ''}]}", "pod log nodes"),
        ("{resources: [{resources: [pods]}, {group: apps, resources: [deployments]}]}", "pod"),
        ("{resources: [{resources: [pods/log]}]}", "log"),
        ("{resources: [{resources: [pods/*]}]}", "pod log"),
        ("{resources: [{group: apps, resources: ['*/scale']}]}", "scale"),
        ("{resources: [{resources: ['*'], resourceNames: [p]}], namespaces: [web]}", "pod log"),
        ("{nonResourceURLs: [/healthz, /version]}", "refused"),
        ("{nonResourceURLs: [/healthz*]}", "health"),
        ("{nonResourceURLs: ['*']}", "health refused"),
    ],
)
def test_a_rule_matches_what_all_its_fields_allow(rule, matched):
    policy = parse_policy(
        HEAD + yaml.safe_dump({"rules": [yaml.safe_load(rule) | {"level": "Request"}]}), "p"
    )
    levels = {name: policy.rule_for(asked).level for name, asked in REQUESTS.items()}
    assert levels == {name: "Request" if name in matched.split() else "None" for name in REQUESTS}


def test_the_first_rule_wins_and_inherits_what_the_policy_omits():
    text = """
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- {level: Request, users: [bob], omitStages: [Panic], omitManagedFields: false}
- {level: None, verbs: [update]}
- {level: Metadata}
"""
    rules = [parse_policy(HEAD + text, "p").rule_for(REQUESTS[name]) for name in ("nodes", "scale", "pod")]
    assert [(rule.level, rule.omit_stages, rule.omit_managed_fields) for rule in rules] == [
        ("Request", ("RequestReceived", "Panic"), False),
        ("None", ("RequestReceived",), True),
        ("Metadata", ("RequestReceived",), True),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds 0 documents"),
        ("[1]", "must state apiVersion: audit.k8s.io/v1 and kind: Policy"),
        (HEAD.replace("v1", "v1beta1") + "rules: [{level: None}]", "must state apiVersion"),
        (HEAD + "rules: [", "line 3"),
        (HEAD, "has no rules"),
        (HEAD + "rules: [{users: [a]}]", 'line 3: rules[0]: the key "level" is missing'),
        (
            HEAD + "rules: [{level: None}, {level: metadata}]",
            "rules[1].level must be one of None,",
        ),
        (HEAD + "rules: [{level: None, user: [a]}]", 'no key "user" (did you mean "users"?)'),
        (HEAD + "rules: [{level: None, verbs: get}]", "rules[0].verbs must be a list"),
        (HEAD + "omitStages: [Done]\nrules: [{level: None}]", "omitStages[0] must be one of"),
        (HEAD + "rules: [{level: None, nonResourceURLs: [/a*/b]}]", "a * only at its end"),
        (HEAD + "rules: [{level: None, nonResourceURLs: [/a], namespaces: [b]}]", "split it in two"),
        (HEAD + "rules: [{level: None, resources: [{group: apps/v1}]}]", 'resources[0].group: "apps/v1"'),
        (HEAD + "rules: [{level: None, resources: [{resourceNames: [a]}]}]", "at least one resource"),
    ],
)
def test_a_bad_policy_is_refused_with_its_file_and_place(text, message):
    with pytest.raises(BadInput, match=r"^policy\.yaml") as refusal:
        parse_policy(text, "policy.yaml")
    assert message in str(refusal.value)
