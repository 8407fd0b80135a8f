import pytest

from kubejam_base.documents import decode_text, parse_documents
from kubejam_base.errors import BadInput

TEXT = "# note\n---\na: ü\nb: |\n  x\n  y\n---\n# empty\n---\nc: 1\n"


def read(data):
    data = data if isinstance(data, bytes) else data.encode()
    return [document.value for document in parse_documents(decode_text(data, "f"), "f")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings_read_the_same(encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == [{"a": "ü", "b": "x\ny\n"}, {"c": 1}]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{\n\t"a": 1\n}\n{"b": 2}', [{"a": 1}, {"b": 2}]),
        ('{"a": "\\ud83d\\ude00"}', [{"a": "😀"}]),
        ("a: 2024-01-01\n80: 12:30\non: 0644", [{"a": "2024-01-01", "80": "12:30", "on": 420}]),
        ("a: &x {b: 1, c: 2}\nd: {<<: *x, c: 3}", [{"a": {"b": 1, "c": 2}, "d": {"b": 1, "c": 3}}]),
        (
            'v: [y, n, yes, 1e3, 1.0, 089, "\\ud83d\\ude00"]',
            [{"v": ["y", "n", True, "1e3", 1.0, "089", "😀"]}],
        ),
        ("a: &x {b: 1}\nd: {b: 2, <<: *x}", [{"a": {"b": 1}, "d": {"b": 2}}]),
        ("a: {b:[1], c:}", [{"a": {"b": [1], "c": None}}]),
        ("a:\t1", [{"a": 1}]),
        ("a: 1\n\ufeff---\nb: 2", [{"a": 1}, {"b": 2}]),
    ],
)
def test_values_of_kubejams_own_files(text, values):
    assert read(text) == values


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\n---\nb: [1\nc: 2\n", r"f, line 4: .*from line 3"),
        ("a:\n\tb: 1", r"f, line 2: .*'\\t'"),
        ("kind: A\nx: 1\nkind: B", r'f, line 3: the key "kind" appears twice'),
        ('{\n"a": 1\n"b": 2}', "f, line 3: Expecting ','"),
        ("a: 1\nb: {{ x }}", "f, line 2: a key must be plain text"),
        (b"a: 1\nb: \xe9", "f, line 2: this is not UTF-8"),
        ("a: 1\nb: \0", "f, line 2: the character U\\+0000"),
        ("a: .inf", "f, line 1: JSON has no value"),
        ("a: &a [*a]", "contains itself"),
        ("[" * 200, "nest more than 100 deep"),
        ("[" * 5000, "nest"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60, "nest more than 100 deep"),
        (LAUGHS, "aliases expand"),
    ],
)
def test_a_broken_file_is_named_with_its_line(data, message):
    with pytest.raises(BadInput, match=message):
        read(data)
