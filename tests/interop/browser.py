"""Headless Chromium, driven over its DevTools pipe."""

import base64
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from itertools import count

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# Chromium reads commands from descriptor 3, and answers on 4.
_WITH_PIPES = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh")
_COMPLAINTS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")


class Browser:
    def __enter__(self):
        program = next(filter(None, map(shutil.which, _NAMES)), None)
        assert program, f"none of {', '.join(_NAMES)} is on PATH; install Chromium"
        self._numbers, self._events, self._unread, self._tab = count(1), [], b"", {}
        with ExitStack() as stack:
            profile = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            as_root = ("--no-sandbox",) if os.geteuid() == 0 else ()
            self._process = stack.enter_context(
                subprocess.Popen(
                    (*_WITH_PIPES, program, *_FLAGS, *as_root, f"--user-data-dir={profile}"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"TMPDIR": profile},
                    start_new_session=True,
                )
            )
            stack.callback(self._kill)
            target = self._call("Target.createTarget", url="about:blank")
            self._tab = self._call("Target.attachToTarget", **target, flatten=True)
            for domain in ("Page", "Log", "Runtime", "Network"):
                self._call(f"{domain}.enable")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def open(self, path, width, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self._call("Page.navigate", url=path.resolve().as_uri())
        while not self._heard("Page.loadEventFired"):
            self._receive()

    @property
    def requests(self):
        """The address of everything that was asked for since `open`, the page included."""
        return [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]

    @property
    def complaints(self):
        return self._heard(*_COMPLAINTS)

    def evaluate(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def picture(self, selector="html", scale=1):
        """A PNG of the page's whole width, from its top to the end of an element."""
        height = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": self.evaluate("innerWidth"), "height": height, "scale": scale}
        return base64.b64decode(
            self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"]
        )

    def _heard(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def _call(self, method, **params):
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read1()
            assert data, "Chromium has ended"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def _kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
