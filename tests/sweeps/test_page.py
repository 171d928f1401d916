import base64
import json
import shutil

import pytest

from tests.sweeps.helpers import AWKWARD, write_sweep

NAME = f"<script>document.title = 1</script> $\\bad$ {AWKWARD}"
LOOK = """return {
    title: document.title,
    rows: [...document.querySelectorAll('table')[0].tBodies[0].rows].map(r => r.cells[0].innerText),
    images: [...document.images].filter(image => image.naturalWidth).map(image => image.className),
    markup: document.querySelectorAll('script, i').length,
    fetched: performance.getEntriesByType('resource').length,
    overflows: document.documentElement.scrollWidth > window.innerWidth,
}"""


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
