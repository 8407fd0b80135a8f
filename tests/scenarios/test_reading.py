"""A mistake in a scenario file is named with its line, before anything starts."""

import codecs
import json
import re

import jsonschema
import pytest
import yaml

from kubejam.scenarios.file.schema import scenario_schema
from kubejam.scenarios.table import SCENARIOS, file_text, find_scenario, parse_settings, read_scenario
from kubejam_base.errors import BadInput
from kubejam_kubelet.behaviour import rule
from tests.docs.pages import ROOT, inline_code
from tests.scenarios.files import measuring, scenario_file

FILES = [name for name, scenario in SCENARIOS.items() if scenario.text]
CLIENT = "clients:\n  a:\n    count: 2\n    "
MAP = "apiVersion: v1, kind: ConfigMap, metadata: {name: a}"

MISTAKES = [
    ("flet: {}", 3, 'no key "flet" (did you mean "fleet"?)'),
    ("fleet:\n  a:\n    nodes: many", 5, "fleet.a.nodes must be a whole number"),
    ("fleet:\n  a:\n    nodes: 1\n    release: 1.2", 6, "one of 1.11"),
    ("fleet:\n  A_: {nodes: 1}", 4, "a name has at most 40"),
    ("fleet:\n  apiserver: {nodes: 1}", 4, "another part of the scenario has that name"),
    ("fleet:\n  a: {nodes: 1000, pods_per_node: 1000}", 4, "more than 50000 objects"),
    ("fleet:\n  a: {nodes: $node}\nsettings: {nodes: 1}", 4, 'no setting "node" (did you mean "nodes"?)'),
    ("fleet:\n  a: {nodes: $nodes}\nsettings:\n  nodes: -1", 6, "fleet.a.nodes must be"),
    ("settings:\n  speed: 1", 4, "choose another"),
    ("upstream: javascript:alert(1)", 3, "must be a link"),
    ("control_plane:\n  controllers: [jobs]", 4, 'no controller "jobs"'),
    (CLIENT + "watches:\n      - resource: podz", 7, 'did you mean "pods"?'),
    (CLIENT + "watches:\n      - {resource: pods, field_selector: spec.x=1}", 7, "spec.x"),
    (CLIENT + "requests:\n      - {verb: get, resource: pods, rate: 1}", 7, "needs the name"),
    (CLIENT + "command: [./not-there]", 6, 'no program "./not-there"'),
    (CLIENT + 'user: "a\\nb"\n    watches: [{resource: pods}]', 6, "one line of ASCII"),
    ("workload:\n  - file: a.yaml\n    size: 1Mi", 5, "at most 250Ki"),
    ("workload:\n  - file: missing.yaml", 4, "cannot read"),
    (f"workload:\n  - object: {{{MAP}, dta: {{}}}}", 4, 'a ConfigMap has no field "dta"'),
    ("workload:\n  - object: {apiVersion: v1, kind: Job, metadata: {name: a}}", 4, "no kind Job in v1"),
    ("timeline:\n  - time: 1s", 4, "it needs one of: rule, apply"),
    ("timeline:\n  - time: 1s\n    rule: {fault: blackhol}", 5, 'did you mean "blackhole"?'),
    ("timeline:\n  - time: 1s\n    rule: {fault: lag, backend: 1}", 5, 'no backend "1"'),
    ("timeline:\n  - restart: apiserver\n    time: 2m", 5, "not before the end of the run"),
    ("timeline:\n  - time: 1s\n    restart: nodes", 5, 'no group or member "nodes"'),
    ("timeline:\n  - time: 1s\n    restore: backup", 5, "no earlier step takes a snapshot"),
    ("timeline:\n  - delete: pod/a\n    downtime: 1s", 5, "it goes with restart"),
    ("timeline:\n  - delete: a", 4, "write RESOURCE/NAME"),
    ("until:\n  node: {above: 1}", 4, 'no measure "node"'),
    ("variants:\n  - name: a\n  - name: a", 5, 'another variant is called "a"'),
    ("variants:\n  - name: a\n    set:\n      durations: 1s", 6, 'no setting or section "durations"'),
    ("variants:\n  - name: a\n  - name: b\n    set:\n      duration: soon", 7, "duration must be"),
    ("settings: {n: 1}\nfleet: {a: {nodes: $n}}\nvariants:\n  - name: a\n    set: {n: x}", 7, "whole number"),
]
WRONG_MEASURES = [
    ("{label: x}", "it needs one of: requests"),
    ("{requests: {verb: lst}}", 'no verb "lst"'),
    ("{requests: {resource: pod}}", '"pods", not "pod"'),
    ("{requests: {}, statistic: seconds}", 'no statistic of requests "seconds"'),
    ("{requests: {}, statistic: share}", "say whose share"),
    ("{value: 1, by: user}", "value has no groups"),
    ("{value: 1, stale: a}", "cannot go with"),
    ("{stale: a}", 'no client with watches "a"'),
    ("{fired: a}", 'no rule "a"'),
    ("{value: 1, from: 5s, to: 4s}", "later than from"),
]


@pytest.mark.parametrize(("body", "line", "message"), MISTAKES)
def test_a_mistake_is_named_with_its_line(tmp_path, body, line, message):
    with pytest.raises(BadInput) as error:
        find_scenario(str(scenario_file(tmp_path, body)))
    assert f"mine.yaml, line {line}: " in str(error.value) and message in str(error.value)


@pytest.mark.parametrize(("measure", "message"), WRONG_MEASURES)
def test_a_wrong_measure_is_named_with_its_line(tmp_path, measure, message):
    path = scenario_file(tmp_path, "summary: x", measuring({"m": measure}, "{m: {above: 0}}"))
    with pytest.raises(BadInput) as error:
        find_scenario(str(path))
    assert "line 5: measures.m" in str(error.value) and message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "holds 0 documents"), ("[]", "must be a mapping"), ("format: 2", "must be 1"), ("a: [", "line")],
)
def test_a_file_that_is_no_scenario_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        read_scenario(text, "mine.yaml", "mine")


def test_a_wrong_setting_is_blamed_on_the_flag():
    scenario = SCENARIOS["relist-storm"]
    with pytest.raises(BadInput, match=r"--set nodes: fleet.node.nodes must be a whole number"):
        scenario.check("from-etcd", parse_settings(scenario, ["nodes=many"]))


def test_a_variant_wins_over_the_flag_and_settings_enter_texts(tmp_path):
    body = """
        settings: {who: ann, n: 1}
        clients: {a: {count: $n, user: "${who}-${HOME}", watches: [{resource: pods}]}}
        variants: [{name: a}, {name: b, set: {n: 3, clients.a.timeout: $n}}]
    """
    scenario = find_scenario(str(scenario_file(tmp_path, body)))
    a, b = (scenario.check(name, parse_settings(scenario, ["n=2"])).clients["a"] for name in "ab")
    assert (a.count, a.user, b.count, b.timeout) == (2, "ann-${HOME}", 3, 3)


def test_a_file_is_the_same_however_it_is_saved(tmp_path):
    scenario = SCENARIOS["stale-list"]
    settings = parse_settings(scenario, [])
    windows = codecs.BOM_UTF16_LE + scenario.text.replace("\n", "\r\n").encode("utf-16-le")
    for data in (windows, json.dumps(yaml.safe_load(scenario.text), indent="\t").encode()):
        (tmp_path / "saved").write_bytes(data)
        saved = find_scenario(str(tmp_path / "saved"))
        assert saved.check("consistent", settings) == scenario.check("consistent", settings)


@pytest.mark.parametrize("name", sorted(SCENARIOS.keys() - set(FILES)))
def test_a_program_names_the_nearest_file(name):
    with pytest.raises(BadInput, match=f"the nearest file is: kubejam repro ({'|'.join(FILES)}) --print"):
        file_text(SCENARIOS[name])


def test_the_published_schema_is_current():
    published = (ROOT / "docs/scenario.schema.json").read_bytes()
    assert published == scenario_schema(), "run: kubejam repro --schema > docs/scenario.schema.json"


def test_the_schema_takes_the_built_in_files_and_refuses_wrong_keys_and_types(tmp_path):
    schema = json.loads(scenario_schema())
    validator = jsonschema.Draft202012Validator(schema)
    for name in FILES:
        validator.validate(yaml.safe_load(SCENARIOS[name].text))
    assert validator.is_valid(yaml.safe_load(scenario_file(tmp_path, "").read_text()))
    for body in (*(body for body, _, _ in MISTAKES[:3]), "timeline: [{rule: {fault: lag, status: 1}}]"):
        assert not validator.is_valid(yaml.safe_load(scenario_file(tmp_path, body).read_text())), body


def test_every_key_is_documented():
    sections = json.loads(scenario_schema())
    behaviour = vars(rule)  # These have a page of their own.
    ours = [each for name, each in sections["$defs"].items() if name not in behaviour]
    keys = {key for each in (sections, *ours) for key in each.get("properties", ())}
    assert keys - set(re.findall(r"\w+", " ".join(inline_code(ROOT / "docs/scenario-files.md")))) == set()
