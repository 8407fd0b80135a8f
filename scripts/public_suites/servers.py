"""The servers that a suite talks to: kubejam, and a web server that answers for nginx pods."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template

_BEHAVIOUR = Path(__file__).with_name("pods.yaml")
_START_TIMEOUT = 60
_DOWNLOAD_SIZE = 40 * 2**20  # kr8s's suite writes a file of this size with dd, and fetches it.


class _QuietHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


@contextmanager
def _web_server(folder):
    folder.mkdir()
    (folder / "foo.dat").write_bytes(bytes(_DOWNLOAD_SIZE))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def cluster(folder):
    """Start a new cluster, and yield the path of its kubeconfig."""
    kubeconfig = folder / "kubeconfig"
    behaviour = folder / _BEHAVIOUR.name
    command = [sys.executable, "-m", "kubejam", "serve", "--preset", "kind", "--port", "0"]
    command += ["--pod-behaviour", behaviour, "--kubeconfig", kubeconfig]
    with _web_server(folder / "html") as web_port:
        rules = Template(_BEHAVIOUR.read_text()).substitute(date=time.ctime(), web_port=web_port)
        behaviour.write_text(rules)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + _START_TIMEOUT
                while not kubeconfig.exists():
                    if server.poll() is not None or time.monotonic() > deadline:
                        sys.exit("kubejam serve did not start")
                    time.sleep(0.05)
                yield kubeconfig
            finally:
                server.terminate()
