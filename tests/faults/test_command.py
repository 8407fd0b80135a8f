"""`kubejam fault` against `kubejam serve`."""

import os

from tests.clients import Credentials
from tests.commands import Serve, kubejam

RULES = """\
- {fault: respond, match: {verb: list, resource: secrets}, times: 2, status: 429, headers: {Retry-After: "1"}}
---
fault: delay
match: {resource: widgets}
"""


def test_rules_are_added_listed_and_cleared(tmp_path):
    file = tmp_path / "rules.yaml"
    with Serve(tmp_path, "--nodes", "0") as serve:

        def fault(*args):
            result = kubejam("fault", *args, "--kubeconfig", serve.kubeconfig)
            return result.returncode, result.stdout + result.stderr

        file.write_text(RULES + "durration: 1s\n")
        code, text = fault("add", file)
        assert code == 2 and 'rules.yaml, line 3: delay: there is no key "durration"' in text
        file.write_text("fault: delay\nmatch:\n  resource: !leases\n")
        code, text = fault("add", file)
        assert code == 2 and "rules.yaml, line 3: YAML reads !leases as a tag" in text
        file.write_text(RULES + "---\nfault: rotate_token\n")
        old = Credentials(serve.kubeconfig)
        assert fault("add", file)[1].startswith("added rule 1: respond\nadded rule 2: delay\n")
        with old.client() as stale, Credentials(serve.kubeconfig).client() as fresh:
            assert [client.get("/api/v1/secrets").status_code for client in (stale, fresh)] == [401, 429]
        assert fault("list")[1].splitlines()[1].split()[:4] == ["1", "respond", "1", "yes"]
        assert fault("clear") == (0, "removed 3 rules\n")


def test_a_rule_is_listed_in_an_ascii_locale(tmp_path):
    (file := tmp_path / "rule.yaml").write_text("{fault: respond, body: é}", encoding="utf-8")
    with Serve(tmp_path, "--nodes", "0") as serve:
        env = os.environ | {"PYTHONIOENCODING": "ascii", "KUBECONFIG": str(serve.kubeconfig)}
        kubejam("fault", "add", file, env=env)
        assert '{"body": "\\xe9"}' in kubejam("fault", "list", env=env).stdout
