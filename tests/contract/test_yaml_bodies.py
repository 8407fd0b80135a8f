"""Request bodies in YAML."""

import pytest

BODY = b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  on: a\n  v: a\n  v:\tb\n---\n["
REPEATED = 'line 7: key "v" already set in map'


@pytest.mark.parametrize(
    ("method", "name", "ctype"),
    [("POST", "", "application/yaml"), ("PATCH", "/a", "application/apply-patch+yaml")],
)
def test_the_first_document_counts_and_a_repeated_key_is_a_matter_of_field_validation(t, method, name, ctype):
    def send(validation, body=BODY):
        return t.send(
            method,
            t.cms + name,
            body,
            ctype=ctype,
            fieldManager="a",
            dryRun="All",
            fieldValidation=validation,
        )

    warned = send("Warn")
    assert warned.json()["data"] == {"true": "a", "v": "b"}
    assert REPEATED in warned.headers["warning"].replace("\\", "")
    assert "warning" not in send("Ignore").headers
    refused = send("Strict")
    assert (refused.status_code, REPEATED in refused.json()["message"]) == (400, True)
    assert not send("Ignore", BODY.replace(b"on: a", b"k: n")).is_success  # It is a boolean, and no string.
