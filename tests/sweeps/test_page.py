import base64
import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

from tests.sweeps.helpers import AWKWARD, write_sweep

NAME = f"<script>document.title = 1</script> $\\bad$ {AWKWARD}"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,3000"
)
LOOK = """return {
    title: document.title,
    rows: [...document.querySelectorAll('table')[0].tBodies[0].rows].map(r => r.cells[0].innerText),
    images: [...document.images].filter(image => image.naturalWidth).map(image => image.className),
    markup: document.querySelectorAll('script, i').length,
    fetched: performance.getEntriesByType('resource').length,
    overflows: document.documentElement.scrollWidth > window.innerWidth,
}"""


@pytest.fixture
def browser(tmp_path):
    """Sends one WebDriver command to a headless Chromium."""
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        pytest.skip("chromium and chromedriver are not on PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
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


@pytest.fixture
def page(tmp_path, sweeps, no_workers):
    text = (
        "steps = 20\n[grid]\nseed = [0, 1]\ngroup_noise = ['none', 'uniform:0.3']\n"
        f"[[variant]]\nalgorithm = 'ERM'\n[[variant]]\nname = {json.dumps(NAME)}\n"
        "[[variant]]\nalgorithm = 'WGDRO_FewLabel'\ngroup_noise = 'none'\n"
        f"grid.labeled_fraction = [0.2, 0.5]\n[report]\ntitle = {json.dumps(NAME)}"
    )
    (figures := tmp_path / "out" / "figures").mkdir(parents=True)
    for name in ("examples.png", "mine.png"):
        (figures / name).touch()
    assert sweeps("launch", write_sweep(tmp_path, text), "--output_dir", tmp_path / "out")[0] == 0
    stems = {path.stem for path in figures.iterdir()}
    assert stems == {"noise", "labeled", "groups", "curves", "mine"}  # no figure is left stale
    return shutil.move(tmp_path / "out" / "report.html", tmp_path / "alone.html")


def test_the_page_stands_alone_in_a_browser(page, browser, tmp_path):
    browser("url", {"url": page.as_uri()})
    (tmp_path / "page.png").write_bytes(base64.b64decode(browser("screenshot")))  # to look at
    assert browser("execute/sync", {"script": LOOK, "args": []}) == {
        "title": NAME,
        "rows": ["ERM", NAME, "WGDRO_FewLabel"],
        "images": ["noise", "labeled", "groups", "curves"],
        "markup": 0,
        "fetched": 0,
        "overflows": False,
    }
