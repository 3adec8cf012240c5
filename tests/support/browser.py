"""Headless Chromium without a network, driven through chromedriver's WebDriver protocol."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import urllib.request

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    "--window-size=1250,1000",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _request(url, body=None, method="POST"):
    request = urllib.request.Request(url, json.dumps(body or {}).encode(), method=method)
    with _DIRECT.open(request, timeout=300) as response:
        return json.load(response)["value"]


class Browser:
    def __init__(self, session_url):
        self._url = session_url

    def open(self, path):
        _request(f"{self._url}/url", {"url": path.as_uri()})

    def evaluate(self, expression, *arguments):
        return _request(f"{self._url}/execute/sync", {"script": f"return {expression}", "args": arguments})

    def visible_texts(self, selector):
        found = "[...document.querySelectorAll(arguments[0])]"
        return self.evaluate(f"{found}.filter(it => it.checkVisibility()).map(it => it.innerText)", selector)

    def type_into(self, selector, text):
        _request(f"{self._element(selector)}/value", {"text": text})

    def click(self, selector):
        _request(f"{self._element(selector)}/click")

    def console(self):
        """The messages since the last call, including loads that failed or were blocked."""
        return _request(f"{self._url}/se/log", {"type": "browser"})

    def devtools(self, command, **parameters):
        return _request(f"{self._url}/goog/cdp/execute", {"cmd": command, "params": parameters})

    def _element(self, selector):
        (identifier,) = _request(f"{self._url}/element", {"using": "css selector", "value": selector}).values()
        return f"{self._url}/element/{identifier}"


@contextlib.contextmanager
def started():
    options = {"goog:chromeOptions": {"binary": CHROMIUM, "args": _FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}}
    with subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            url = f"http://127.0.0.1:{port}/session"
            url += "/" + _request(url, {"capabilities": {"alwaysMatch": options}})["sessionId"]
            try:
                yield Browser(url)
            finally:
                _request(url, method="DELETE")
        finally:
            driver.terminate()
