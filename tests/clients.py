"""Stock httpx on a kubeconfig, so that servers are judged by a client that is not ours."""

import base64
import ssl
from pathlib import Path

import httpx
import yaml


class Credentials:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster = config["clusters"][0]["cluster"]
        self.server, self.token = cluster["server"], config["users"][0]["user"]["token"]
        self.ca = base64.b64decode(cluster["certificate-authority-data"]).decode()

    def client(self, *, http2=False, token=None):
        token = self.token if token is None else token
        return httpx.Client(
            base_url=self.server,
            headers={"authorization": f"Bearer {token}"} if token else {},
            verify=ssl.create_default_context(cadata=self.ca),
            http2=http2,
            timeout=20,
            trust_env=False,
        )
