"""The CEL rules of custom resources. One definition holds a field for each case."""

from contextlib import ExitStack

import pytest
import yaml

from tests.contract.hooks import on_both_servers
from tests.contract.probe import CRDS, INVALID, Probe, dig
from tests.contract.widgets import crd, crd_version
from tests.objects import manifest
from tests.waiting import wait_for

pytestmark = on_both_servers

SAMPLE_SCHEMA = yaml.safe_load("""
type: object
properties:
  text: {type: string, maxLength: 20}
  absent: {type: string, maxLength: 20}
  empty: {type: string, maxLength: 20, nullable: true}
  count: {type: integer}
  ratio: {type: number}
  either: {x-kubernetes-int-or-string: true, maxLength: 9}
  a-b: {type: integer}
  namespace: {type: integer}
  list: {type: array, maxItems: 5, items: {type: integer}}
  set: {type: array, maxItems: 5, x-kubernetes-list-type: set, items: {type: integer}}
  map: {type: object, maxProperties: 5, additionalProperties: {type: integer}}
  lasts: {type: string, format: duration}
  at: {type: string, format: date-time}
  day: {type: string, format: date}
  data: {type: string, format: byte, maxLength: 9}
""")
SAMPLE = yaml.safe_load("""
{text: héllo, empty: null, count: 3, ratio: 2, either: 50%, a-b: 1, namespace: 2, list: [3, 1, 2],
 set: [1, 2], map: {a: 1}, lasts: 1h30m, at: '2030-01-02T03:04:05+01:00', day: '2030-01-02', data: YWI=}
""")
TRUTHS = yaml.safe_load("""
presence: [has(self.text), '!has(self.absent)', '!has(self.empty)', '"a" in self.map', '!has(self.map.b)']
names: [self.a__dash__b == 1, self.namespace == 2, self.__namespace__ == 2]
numbers: [-7 / 2 == -3, -7 % 2 == -1, self.ratio / 4.0 == 0.5, self.ratio > 1, 1u < 2, int('12') == 12]
either: [type(self.either) == string, self.either.endsWith('%'), self.either != 50]
errors: [self.absent == '' || true, '!(self.count / 0 == 1 && false)', 'self.list.exists(x, 1 / (x - 3) < 0)']
order: ['self.set == [2, 1]', 'self.list != [1, 2, 3]', 'self.set + [2, 3] == [3, 2, 1]']
times:
- self.lasts == duration('90m') && self.lasts.getMinutes() == 90
- self.at - self.day > duration('2h') && self.at.getHours() == 2 && self.at.getHours('Europe/Paris') == 3
bytes: [self.data == b'ab', string(self.data) == 'ab']
strings:
- size(self.text) == 5 && self.text.substring(1, 3) == 'él' && self.text.indexOf('l') == 2
- self.text.upperAscii() == 'HéLLO' && self.text.split('l', 2) == ['hé', 'lo']
- self.text.replace('l', 'x', 1) == 'héxlo' && ' a '.trim() == 'a'
regex:
- self.text.matches('^h\\\\pL') && self.text.find('l+') == 'll'
- self.text.findAll('l*') == ['', '', 'll', ''] && self.text.findAll('.', 2) == ['h', 'é']
lists:
- self.list.min() == 1 && self.list.max() == 3 && self.list.sum() == 6 && !self.list.isSorted()
- self.list.indexOf(1) == 1 && self.list.lastIndexOf(9) == -1
sets:
- sets.contains(self.list, [1]) && sets.equivalent(self.set, [2, 1, 1]) && !sets.intersects(self.list, [9])
macros:
- self.list.exists_one(x, x > 2) && self.list.map(x, x > 1, x * 2) == [6, 4]
- self.map.all(k, v, k == 'a' && v == 1) && self.list.transformList(i, x, i > 0, x) == [1, 2]
- 'self.list.transformMap(i, x, x + i)[2] == 4 && self.list.transformMapEntry(i, x, {x: i})[3] == 0'
optionals:
- self.?absent.orValue('x') == 'x' && self.?count.optMap(x, x + 1) == optional.of(4)
- '[?self.?absent, ?self.?text].size() == 1 && !self.list[?7].hasValue() && self.list.last().value() == 2'
urls:
- url('https://[::1]:80/a b').getHostname() == '::1' && url('/a b').getEscapedPath() == '/a%20b'
- url('https://a:80?k=v&k=w').getQuery()['k'] == ['v', 'w'] && !isURL('a/b') && !isURL('https://a:b/')
quantities:
- quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1k') == quantity('1000') && !isQuantity('1K')
- quantity('1k').add(1).sub(quantity('2')).asInteger() == 999 && !quantity('1000m').isInteger()
addresses:
- ip('::1').isLoopback() && ip('10.0.0.1').isGlobalUnicast() && !ip.isCanonical('2001:DB8::1')
- "!isIP('01.1.1.1') && !isIP('::ffff:1.2.3.4') && string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8'"
- cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8')
versions:
- semver('1.2.3').isLessThan(semver('1.10.0')) && semver('1.0.0-a.2').isLessThan(semver('1.0.0-a.10'))
- "!isSemver('v1.0.0') && semver('v01.2', true).minor() == 2"
formats:
- "!format.dns1123Label().validate('a').hasValue() && format.named('uuid').value().validate('a').hasValue()"
""")
FAILURES = {
    "message": ({"rule": "false", "message": " no "}, "", 'Invalid value: "object": no'),
    "unworded": ({"rule": "self.count > 3"}, "", "failed rule: self.count > 3"),
    "computed": (
        {"rule": "false", "messageExpression": "'%s %d'.format([['a'], self.count])"},
        "",
        '["a"] 3',
    ),
    "fallback": ({"rule": "false", "message": "plain", "messageExpression": "self.absent"}, "", "plain"),
    "path": ({"rule": "false", "fieldPath": ".map['a']"}, ".map[a]", "failed rule: false"),
    "forbidden": ({"rule": "false", "message": "no", "reason": "FieldValueForbidden"}, "", "Forbidden: no"),
    "required": (
        {"rule": "false", "message": "no", "reason": "FieldValueRequired"},
        "",
        "Required value: no",
    ),
    "missing": ({"rule": "self.absent == ''", "message": "m"}, "", "no such key: absent evaluating rule: m"),
    "index": ({"rule": "self.list[7] == 1", "message": "m"}, "", "index out of bounds: 7 evaluating rule: m"),
    "overflow": (
        {"rule": "9223372036854775807 + self.count > 0", "message": "m"},
        "",
        "integer overflow evaluating rule: m",
    ),
    "overload": (
        {"rule": "self.either > 1", "message": "m"},
        "",
        "operator, function or macro signature for rule: m",
    ),
}
INTEGER = {"type": "integer"}


def ruled(schema, *rules):
    return schema | {
        "x-kubernetes-validations": [{"rule": each} if isinstance(each, str) else each for each in rules]
    }


def fields(**properties):
    return {"type": "object", "properties": properties}


def integers(most):
    return {"type": "array", "maxItems": most, "items": INTEGER}


def keyed(value):
    item = fields(key=INTEGER, value=value) | {"required": ["key"]}
    return {
        "type": "array",
        "maxItems": 5,
        "items": item,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["key"],
    }


SCHEMA = ruled(
    fields(
        **{name: ruled(SAMPLE_SCHEMA, *rules) for name, rules in TRUTHS.items()},
        **{name: ruled(SAMPLE_SCHEMA, case[0]) for name, case in FAILURES.items()},
        rising=ruled(INTEGER, "self >= oldSelf"),
        starts=ruled(INTEGER, {"rule": "self == oldSelf.orValue(-1) + 1", "optionalOldSelf": True}),
        keyed=keyed(ruled(INTEGER, "self == oldSelf")),
        long=ruled(integers(20_000), "self.all(x, x >= 0)"),
        cubic=ruled(integers(100), "self.all(x, self.all(y, self.all(z, true)))"),
        status=ruled(INTEGER, "self < 5"),
    ),
    "!self.metadata.name.startsWith('bad') && self.kind == 'Widget'",
)


class Widgets:
    def __init__(self, t, schema):
        self.t, self.group = t, t.own_crd(crd_version(schema=schema, subresources={"status": {}}))
        self.path = t.path(f"{self.group}/v1", "widgets")

    def create(self, name=None, want=None, **values):
        widget = manifest(f"{self.group}/v1", "Widget", name or "a", **values)
        return self.t.post(self.path, widget, want=want, **({} if name else {"dryRun": "All"}))

    def change(self, name, want=None, **values):
        return self.t.merge(f"{self.path}/{name}", values, want=want)


@pytest.fixture(scope="module")
def w(credentials):
    with ExitStack() as stack:
        yield Widgets(Probe(credentials, stack), SCHEMA)


def causes(refusal):
    return {cause["field"]: cause["message"] for cause in refusal["details"]["causes"]}


@pytest.mark.parametrize("name", TRUTHS)
def test_expressions_that_hold(w, name):
    w.create(**{name: SAMPLE})


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_has_its_field_and_message(w, name):
    _, below, message = FAILURES[name]
    assert causes(w.create(want=INVALID, **{name: SAMPLE}))[name + below].endswith(message)


def test_a_rule_at_the_root_sees_the_name(w):
    assert [*causes(w.create("bad", INVALID))] == ["<nil>"]


def test_rules_wait_until_the_types_are_right(w):
    found = causes(w.create(want=INVALID, rising="a", message=SAMPLE))
    assert found.keys() == {"rising", "<nil>"} and "some validation rules were not checked" in found["<nil>"]


def test_a_transition_rule_needs_an_old_value(w):
    w.create("rising", rising=2)
    w.change("rising", INVALID, rising=1)
    w.change("rising", rising=None)
    w.change("rising", rising=1)


def test_an_optional_old_value_lets_the_rule_run_on_create(w):
    w.create(want=INVALID, starts=1)
    w.create("starts", starts=0)
    w.change("starts", starts=1)
    w.change("starts", INVALID, starts=3)


def test_items_of_a_map_list_find_their_old_value_by_key(w):
    w.create("keyed", keyed=[{"key": 1, "value": 1}])
    w.change("keyed", keyed=[{"key": 2, "value": 2}, {"key": 1, "value": 1}])
    assert [*causes(w.change("keyed", INVALID, keyed=[{"key": 1, "value": 2}]))] == ["keyed[0].value"]


def test_a_write_to_the_status_is_checked(w):
    w.create("status", status=9)
    assert [*causes(w.change("status/status", INVALID, status=9))] == ["status"]


def test_a_long_list_is_fine_but_a_costly_rule_is_stopped(w):
    w.create(long=[0] * 12_000)
    assert "actual cost limit exceeded" in causes(w.create(want=INVALID, cubic=[0] * 100))["cubic"]


def test_ratcheting_forgives_only_what_an_update_leaves_unchanged(t):
    def schema(value):
        return fields(
            spec=fields(one=value, other=INTEGER, keyed=keyed(value), plain=integers(5) | {"items": value})
        )

    w = Widgets(t, schema(INTEGER))
    w.create("a", spec={"one": 9, "keyed": [{"key": 1, "value": 9}], "plain": [9]})
    stricter = crd_version(schema=schema(ruled(INTEGER | {"maximum": 5}, "self < 7")))
    t.merge(f"{CRDS}/widgets.{w.group}", {"spec": {"versions": [stricter]}})

    def change(**spec):
        return t.send(
            "PATCH", f"{w.path}/a", {"spec": spec}, ctype="application/merge-patch+json", dryRun="All"
        )

    wait_for(lambda: change(one=8).status_code == 422)
    forgiven = change(other=1, keyed=[{"key": 2, "value": 1}, {"key": 1, "value": 9}]).raise_for_status()
    assert "spec.keyed[1].value: Invalid value" in forgiven.headers["warning"]
    assert [*causes(change(plain=[9, 1]).json())] == ["spec.plain[0]"]


X = "spec.validation.openAPIV3Schema.properties[x]"
RULE = ".x-kubernetes-validations[0]"


@pytest.mark.parametrize(
    ("schema", "field", "problem"),
    [
        (ruled(fields(a=INTEGER), "self.b == 1"), f"{RULE}.rule", "1:5: undefined field 'b'"),
        (ruled(fields(a=integers(1)), "self.a[0] == ''"), f"{RULE}.rule", "applied to '(int, string)'"),
        (ruled(INTEGER, "self + 1"), f"{RULE}.rule", "cel expression must evaluate to a bool"),
        (ruled(INTEGER, "self >"), f"{RULE}.rule", "Syntax error: mismatched input '<EOF>'"),
        (ruled(INTEGER, " "), f"{RULE}.rule", "rule is not specified"),
        (ruled(INTEGER, "self in [1, 'a']"), f"{RULE}.rule", "expected type 'int' but found 'string'"),
        (ruled(INTEGER, "'a'.matches('(')"), f"{RULE}.rule", "invalid matches argument"),
        (ruled(INTEGER, "duration('1d') > duration('1s')"), f"{RULE}.rule", "invalid duration argument"),
        (
            ruled(INTEGER, "authorizer.path('/').check('get').allowed()"),
            f"{RULE}.rule",
            "undeclared reference",
        ),
        (
            ruled(INTEGER, {"rule": "true", "messageExpression": "self"}),
            f"{RULE}.messageExpression",
            "to a string",
        ),
        (ruled(INTEGER, {"rule": "true", "fieldPath": ".a"}), f"{RULE}.fieldPath", "must be a valid path"),
        (ruled(INTEGER, {"rule": "true", "reason": "Bad"}), f"{RULE}.reason", "Unsupported value"),
        (
            ruled(INTEGER, {"rule": "true", "optionalOldSelf": True}),
            f"{RULE}.optionalOldSelf",
            "may not be set",
        ),
        (integers(1) | {"items": ruled(INTEGER, "self == oldSelf")}, f".items{RULE}.rule", "uncorrelatable"),
        (ruled(integers(2000), "self.all(a, self.all(b, a <= b))"), f"{RULE}.rule", "by factor of 2.4x"),
        (
            ruled(INTEGER, {"rule": "true", "messageExpression": "'a' + string(self)"}),
            f"{RULE}.messageExpression",
            "estimated",
        ),
        (ruled(INTEGER | {"default": 1}, "self > 1"), ".default", "failed rule: self > 1"),
        (
            INTEGER | {"anyOf": [{"description": "a"}]},
            ".anyOf[0].description",
            "must be empty to be structural",
        ),
        (
            integers(1) | {"items": fields(), "x-kubernetes-list-type": "set"},
            ".items.x-kubernetes-map-type",
            "atomic",
        ),
    ],
)
def test_an_unsound_rule_or_schema_is_refused(w, schema, field, problem):
    refusal = w.t.post(CRDS, crd("a.example.com", crd_version(schema=fields(x=schema))), want=INVALID)
    assert problem in causes(refusal).get(X + field, ""), dig(refusal, "message")
