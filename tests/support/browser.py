"""Headless Chromium, driven over its DevTools pipe: no driver, and no port."""

import base64
import json
import os
import signal
import subprocess
from contextlib import contextmanager

from tests.support.programs import program

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
]


class Page:
    def __init__(self, process):
        self._process, self._unread, self._session = process, b"", {}
        self.events = []
        target = self.command("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.command("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Log", "Runtime", "Network"):
            self.command(f"{domain}.enable")

    def command(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self._receive()):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(1 << 16)
            assert chunk, "Chromium exited"
            self._unread += chunk
        data, _, self._unread = self._unread.partition(b"\0")
        self.events.append(message := json.loads(data))
        return message

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.command("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired") or self.evaluate("location.protocol") != "file:":
            self._receive()

    def evaluate(self, expression):
        answer = self.command("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """The text of each matching element that is on show."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def screenshot(self):
        return base64.b64decode(self.command("Page.captureScreenshot")["data"])


@contextmanager
def browser(profile):
    # Chromium reads commands on descriptor 3 and answers on 4.
    wiring = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["sh", "-c", wiring, "sh", program("chromium"), *FLAGS, offline, f"--user-data-dir={profile}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            yield Page(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
