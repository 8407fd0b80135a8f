import json
import signal

import pytest
from click.testing import CliRunner

from kubejam.cli.commands.serve import serve
from kubejam_apiserver.front.audit.settings import LogSettings, WebhookSettings
from kubejam_base.errors import BadInput
from tests.auditing import Receiver, write_policy
from tests.clients import Credentials
from tests.commands import Serve, kubejam


@pytest.fixture
def parse(monkeypatch):
    def audit_settings(*flags):
        given = []
        monkeypatch.setattr(
            "kubejam.cli.serve.serve", lambda settings, *_, **__: given.append(settings.audit)
        )
        CliRunner().invoke(serve, ["--kubeconfig", "unused", *flags], catch_exceptions=False)
        return given[0]

    return audit_settings


def test_flags_are_written_as_for_kube_apiserver(parse, caplog):
    settings = parse(
        *("--audit-policy-file", "p", "--audit-log-path", "-", "--audit-log-compress"),
        *("--audit-webhook-batch-throttle-enable=false", "--audit-webhook-batch-max-wait=1m30s"),
    )
    assert settings.log == LogSettings(path="-", compress=True)
    assert settings.webhook == WebhookSettings(batch_throttle_enable=False, batch_max_wait=90)
    assert parse() is None and not caplog.text
    assert parse("--audit-log-path=-") is None and "without --audit-policy-file" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--audit-log-mode=async", 'must be batch or blocking or blocking-strict, not "async"'),
        ("--audit-log-maxsize=-1", "a whole number from 0 up"),
        ("--audit-log-compress=maybe", "true or false"),
        ("--audit-log-version=audit.k8s.io/v1beta1", "must be audit.k8s.io/v1,"),
        ("--audit-webhook-initial-backoff=10", "a duration such as"),
        ("--audit-webhook-batch-throttle-qps=nan", "a number from 0 up"),
        ("--audit-webhook-batch-buffer-size=0", "more than 0 in batch mode"),
        ("--audit-log-mode=batch --audit-log-batch-throttle-enable", "qps must be more than 0"),
        ("--audit-log-truncate-max-batch-size=5", "at least --audit-log-truncate-max-event-size"),
    ],
)
def test_a_bad_value_is_refused(parse, flags, message):
    with pytest.raises(BadInput, match=message):
        parse(*flags.split())


def test_a_log_that_cannot_be_opened_stops_the_start(tmp_path):
    audit = (
        "--audit-policy-file",
        write_policy(tmp_path, {"level": "Metadata"}),
        "--audit-log-path",
        tmp_path,
    )
    result = kubejam("serve", "--kubeconfig", tmp_path / "kubeconfig", "--port", 0, *audit)
    assert (result.returncode, result.stderr) == (
        2,
        f"kubejam: cannot open the audit log {tmp_path}: Is a directory\n",
    )


def test_events_reach_standard_output_and_a_signal_flushes_the_rest(tmp_path):
    policy = write_policy(tmp_path, {"level": "Metadata", "nonResourceURLs": ["/version"]})
    with Receiver() as receiver:
        receiver.statuses = [500]
        flags = ("--audit-policy-file", policy, "--audit-log-path", "-", "--audit-webhook-initial-backoff=1s")
        with Serve(tmp_path, *flags, "--audit-webhook-config-file", receiver.config(tmp_path)) as serve:
            with Credentials(serve.kubeconfig).client() as http:
                audit_id = http.get("/version").headers["audit-id"]
            serve.process.send_signal(signal.SIGTERM)
            assert serve.process.wait(30) == 0
            printed = [json.loads(line) for line in serve.output.splitlines() if line.startswith("{")]
    assert [event["auditID"] for event in printed] == [audit_id] * 2
    assert [[event["auditID"] for event in batch] for batch in receiver.batches] == [[audit_id] * 2] * 2
