"""Headless Chromium without a network, driven through the DevTools protocol on a pipe."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import tempfile

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *("--remote-debugging-pipe", "--window-size=1250,1000"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# Chromium reads commands from descriptor 3 and answers on 4.
_WITH_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
_CONSOLE_EVENTS = ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")


class Browser:
    def __init__(self, process):
        self._process, self._numbers, self._unread = process, itertools.count(1), b""
        self._events, self._session = [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **parameters):
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        answer = self._wait_for(lambda message: message.get("id") == number)
        assert "result" in answer, answer
        return answer["result"]

    def open(self, path, fragment="", width=1250, media="screen", scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=1000, deviceScaleFactor=1, mobile=False)
        self.emulate(media, scheme)
        for url in ("about:blank", path.as_uri() + fragment):  # To another fragment alone, nothing would load.
            self._events.clear()
            self.call("Page.navigate", url=url)
            if not self._seen("Page.loadEventFired"):
                self._wait_for(lambda message: message.get("method") == "Page.loadEventFired")

    def emulate(self, media, scheme="light"):
        self.call(
            "Emulation.setEmulatedMedia", media=media, features=[{"name": "prefers-color-scheme", "value": scheme}]
        )

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def visible_texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(it => it.checkVisibility()).map(it => it.innerText)")

    def type_into(self, selector, text):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        self.call("Input.insertText", text=text)

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def press(self, key):
        code = {"Tab": 9, "Enter": 13, "ArrowRight": 39, "ArrowDown": 40}[key]
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, code=key, windowsVirtualKeyCode=code)

    @contextlib.contextmanager
    def changing_view(self):
        """Waits until the page has seen its new URL."""
        self.evaluate(
            "void (window.arrival = new Promise(it => addEventListener('hashchange', () => it(), {once: true})))"
        )
        yield
        self.evaluate("arrival")

    def screenshot(self, height=None):
        width, whole = self.evaluate("[innerWidth, Math.ceil(document.documentElement.getBoundingClientRect().height)]")
        clip = {"x": 0, "y": 0, "width": width, "height": min(height or whole, whole), "scale": 1}
        return base64.b64decode(self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def pdf(self, width_inches=8.27, height_inches=11.69):
        self.emulate("")
        return base64.b64decode(
            self.call("Page.printToPDF", paperWidth=width_inches, paperHeight=height_inches)["data"]
        )

    def console(self):
        """Errors and messages since the page was opened, including loads that failed or were blocked."""
        return self._seen(*_CONSOLE_EVENTS)

    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _wait_for(self, is_wanted):
        while True:
            while b"\0" not in self._unread:
                received = self._process.stdout.read(1 << 20)
                assert received, "Chromium has ended"
                self._unread += received
            text, _end, self._unread = self._unread.partition(b"\0")
            self._events.append(json.loads(text))
            if is_wanted(self._events[-1]):
                return self._events[-1]


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["sh", "-c", _WITH_PIPES, "sh", CHROMIUM, *_FLAGS, f"--user-data-dir={profile}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
