"""Manifests are read as kubectl reads them. The interop case asks kubectl itself."""

import json
import subprocess

import pytest

from kubejam.manifests import parse_manifests
from kubejam_base.documents import parse_first_document
from kubejam_base.errors import BadInput
from tests.interop.programs import program

REFUSED = None
HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\nspec:\n"
JSON_HEAD = '{"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "a"}, "spec": '
# The text of a manifest's spec, and its value.
CASES = {
    "one-letter booleans": ("  v: [y, n, Y, N]\n", {"v": [True, False, True, False]}),
    "word booleans": (
        "  v: [yes, No, ON, off, tRue, 'yes']\n",
        {"v": [True, False, True, False, "tRue", "yes"]},
    ),
    "exponent without a dot": ("  v: [1e3, 2E-2]\n", {"v": [1000, 0.02]}),
    "exponent without a sign": ("  v: [1.5e3]\n", {"v": [1500]}),
    "octal forms": ("  v: [0644, 0o17]\n", {"v": [420, 15]}),
    "leading zero with an eight": ("  v: [089]\n", {"v": [89]}),
    "hexadecimal, binary and underscores": ("  v: [0x1F, 0b101, 1_000]\n", {"v": [31, 5, 1000]}),
    "base sixty stays text": ("  v: [12:30, 1:02:03.5]\n", {"v": ["12:30", "1:02:03.5"]}),
    "dates stay text": (
        "  v: [2001-12-14, 2001-12-14T21:59:43Z]\n",
        {"v": ["2001-12-14", "2001-12-14T21:59:43Z"]},
    ),
    "null forms": ("  v: [~, null, Null, NULL, nil]\n", {"v": [None, None, None, None, "nil"]}),
    "infinity": ("  v: .inf\n", REFUSED),
    "keys that are booleans": ("  on: 1\n  no: 2\n", {"false": 2, "true": 1}),
    "keys that are numbers": ("  0x10: a\n  1.50: b\n  80: c\n", {"1.5": "b", "16": "a", "80": "c"}),
    "a null key": ("  ~: a\n", REFUSED),
    "duplicate key": ("  v: 1\n  v: 2\n", {"v": 2}),
    "merge before an own key": (
        "  base: &b {p: 1, q: 1}\n  v:\n    <<: *b\n    q: 2\n",
        {"base": {"p": 1, "q": 1}, "v": {"p": 1, "q": 2}},
    ),
    "merge after an own key": (
        "  base: &b {p: 1, q: 1}\n  v:\n    q: 2\n    <<: *b\n",
        {"base": {"p": 1, "q": 1}, "v": {"p": 1, "q": 1}},
    ),
    "anchor defined twice": ("  p: &x 1\n  q: &x 2\n  v: *x\n", {"p": 1, "q": 2, "v": 2}),
    "unknown alias": ("  v: *nowhere\n", REFUSED),
    "binary tag": ("  v: !!binary aGVsbG8=\n", {"v": "hello"}),
    "explicit tags": ("  v: [!!str 1, !!int '2', !!float 3, !custom four]\n", {"v": ["1", 2, 3, "four"]}),
    "tab after a colon": ("  v:\t1\n", {"v": 1}),
    "tab as indentation": ("\tv: 1\n", REFUSED),
    "block scalars": (
        "  keep: |+\n    a\n  \n  fold: >-\n    b\n    c\n  \n    d\n  last: 1\n",
        {"fold": "b c\nd", "keep": "a\n\n", "last": 1},
    ),
    "escaped surrogate pair": ('  v: "\\ud83d\\ude00"\n', REFUSED),
    "signs and dots": (
        "  v: [+1, -0x1, .5, 1., -.5e1, 1e999, ._5, 1.2.3]\n",
        {"v": [1, -1, 0.5, 1, -5, "1e999", "._5", "1.2.3"]},
    ),
    "keys that are floats": ("  1000000.0: a\n  3.14159265358979: b\n", {"1e+06": "a", "3.1415927": "b"}),
    "a tag that does not fit": ("  v: !!int 1.5\n", REFUSED),
    "the first merged mapping wins": ("  <<: [{a: 1}, {a: 2, b: 2}]\n", {"a": 1, "b": 2}),
    "a block at the very end": ("  v: |\n    a", {"v": "a\n"}),
    "text after a separator": ("  v: 1\n--- {}\n", REFUSED),
    "an alias of another document": ("  v: &x 1\n---\nv: *x\n", REFUSED),
    "duplicate key in JSON": ('{"v": 1, "v": 2}}', {"v": 2}),
    "numbers in JSON": ('{\n\t"v": [1.0, 1e3, 0.5]}}', {"v": [1, 1000, 0.5]}),
    "surrogates in JSON": ('{"v": ["\\ud83d\\ude00", "\\ud83d"]}}', {"v": ["😀", "\ufffd"]}),
    "Unicode line breaks in JSON": ('{"v": "a \u2028 \x85b"}}', {"v": "a \u2028 \x85b"}),
}


def whole(spec):
    return (JSON_HEAD if spec.startswith("{") else HEAD) + spec


def spelled(value):
    """Unlike ==, this tells 1 from 1.0 and from True."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_manifest_of_any_size_is_read_as_kubectl_reads_it(name, long):
    spec, expected = CASES[name]
    text = whole(spec) + ("\n" + ("\n" if spec.startswith("{") else "#\n") * 20_000) * long
    if expected is REFUSED:
        with pytest.raises(BadInput, match=r"^f, line \d"):
            parse_manifests(text, "f")
    else:
        assert [spelled(each.obj["spec"]) for each in parse_manifests(text, "f")] == [spelled(expected)]


@pytest.mark.interop
def test_kubectl_reads_the_cases_the_same_way():
    def kubectl(text):
        command = [
            program("kubernetes", "kubectl"),
            "patch",
            "--local",
            "-f-",
            "--type=merge",
            "-p{}",
            "-ojsonpath={.spec}",
        ]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False, env={})

    for name, (spec, expected) in CASES.items():
        result = kubectl(whole(spec))
        found = REFUSED if result.returncode else json.loads(result.stdout)
        assert spelled(found) == spelled(expected), name


def test_a_request_body_is_its_first_document_and_its_repeated_keys_are_noted():
    document = parse_first_document("a: 1\non: y\na: 2\n---\nb: [", "the body")
    assert (document.value, document.repeated_keys) == ({"a": 2, "true": True}, ((3, "a"),))
