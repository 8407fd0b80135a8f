"""The real kube-apiserver that a kubelet is measured against, with the audit log that does the counting.

It has the Node authorizer and NodeRestriction, and no controllers run beside it.
"""

import json
import time
from pathlib import Path

from scripts.real_kubelet.confinement import WORK
from scripts.real_kubelet.processes import run, wait_for
from tests.clients import Credentials
from tests.interop.real_apiserver import RealApiserver, flags

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Request"}],
}


def write(name, value):
    Path(name).write_text(json.dumps(value))
    return WORK / name


def certify(name, subject, *signer):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
    run("openssl", "req", "-x509", "-days", "1", *key, "-subj", subject, "-out", f"{name}.crt", *signer)


class Server(RealApiserver):
    def __init__(self):
        certify("ca", "/CN=clients")
        Path("audit.log").touch()
        (WORK / "server").mkdir()
        settings = flags(
            authorization_mode="Node",
            enable_admission_plugins="NodeRestriction",
            disable_admission_plugins="ServiceAccount",
            client_ca_file=WORK / "ca.crt",
            audit_log_path=WORK / "audit.log",
            audit_policy_file=write("audit-policy.json", AUDIT_POLICY),
        )
        super().__init__(WORK / "server", *settings)

    def wait_for_namespaces(self):
        wait_for("the namespaces", lambda: len(self.items("/api/v1/namespaces")) == 4, time.time() + 30)

    def kubeconfig_for(self, subject):
        certify("client", subject, "-CA", "ca.crt", "-CAkey", "ca.key")
        user = {"client-certificate": f"{WORK}/client.crt", "client-key": f"{WORK}/client.key"}
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "real",
            "clusters": [{"name": "real", "cluster": cluster}],
            "users": [{"name": "kubelet", "user": user}],
            "contexts": [{"name": "real", "context": {"cluster": "real", "user": "kubelet"}}],
        }
        return write("kubeconfig", config)

    def call(self, method, path, body=None):
        with Credentials(self.kubeconfig).client() as http:
            return http.request(method, path, json=body).raise_for_status().json()

    def items(self, path):
        return self.call("GET", path)["items"]

    def ready(self, path):
        conditions = ((item, c) for item in self.items(path) for c in item["status"].get("conditions", ()))
        return next((item for item, c in conditions if (c["type"], c["status"]) == ("Ready", "True")), None)
