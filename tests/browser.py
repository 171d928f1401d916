"""A real browser, for the tests of our pages."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,3000"
)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Sends one WebDriver command to a headless Chromium, which all tests share."""
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        pytest.skip("chromium and chromedriver are not on PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, method=method)
        with opener.open(request, timeout=120) as answer:
            return json.load(answer)["value"]

    with subprocess.Popen(
        ["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as driver:
        try:
            started = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            port = next(filter(None, started))[1]
            wanted = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
            session = send("/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
            yield lambda path, body=None: send(f"/session/{session}/{path}", body)
            send(f"/session/{session}", method="DELETE")
        finally:
            driver.terminate()
