"""The labelling page in a real browser."""

import base64
import time

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import image_table, shortcut, train, wgdro

HOSTILE = [
    "</script><script>document.title = 1</script>",
    '<img src=x onerror="document.title = 2"> {{ 7 * 7 }} <!--',
    '=HYPERLINK("x"), "quoted"\nand a second line \u2028 é 🐦',
]
VALUES = ["<b>north</b>", '=1+1, "south"']
ENTER = "\ue007"
LOOK = """return {
    title: document.title,
    count: document.getElementById('count').textContent,
    hint: document.getElementById('hint').textContent,
    cells: Object.fromEntries([...document.querySelectorAll('dl div')].map(
        pair => [...pair.children].map(part => part.textContent))),
    markup: document.querySelectorAll('b, i, img:not(#image)').length,
    image: document.getElementById('image').naturalWidth,
    fetched: performance.getEntriesByType('resource').length,
}"""


class Page:
    def __init__(self, browser, folder):
        self.send, self.saved = browser, folder / "downloads" / "answers.csv"
        downloads = {"behavior": "allow", "downloadPath": str(self.saved.parent)}
        browser("goog/cdp/execute", {"cmd": "Browser.setDownloadBehavior", "params": downloads})
        browser("url", {"url": (folder / "label.html").as_uri()})
        (folder / "page.png").write_bytes(base64.b64decode(browser("screenshot")))  # to look at

    def look(self):
        return self.send("execute/sync", {"script": LOOK, "args": []})

    def press(self, keys):
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self.send("actions", {"actions": [{"type": "key", "id": "keys", "actions": strokes}]})

    def click(self, name):
        (found,) = self.send("element", {"using": "css selector", "value": f"#{name}"}).values()
        self.send(f"element/{found}/click", {})

    def save(self):
        self.click("save")
        deadline = time.monotonic() + 60
        while not self.saved.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return pd.read_csv(self.saved, dtype=str, keep_default_na=False)


def test_from_the_first_answer_to_a_trained_model(browser, tmp_path):
    x, y, attribute = shortcut(600, clarity=6)
    table = pd.DataFrame(x.round(3)).add_prefix("x").assign(outcome=y)
    table["<i>note</i>"] = np.resize(HOSTILE, 600)
    table.to_csv(tmp_path / "<i>.csv", index=False)
    flags = {"data": tmp_path / "<i>.csv", "target": "outcome"}
    assert wgdro("label", n=40, output_dir=tmp_path, **flags) == 0
    rows = pd.read_csv(tmp_path / "answers.csv")["row"].to_numpy()
    page, order = Page(browser, tmp_path), []
    for number, row in enumerate(rows[:9]):
        seen = page.look()
        assert (seen["title"], seen["markup"], seen["fetched"]) == ("Label: <i>", 0, 0)
        assert seen["cells"]["data: <i>note</i>"] == HOSTILE[row % 3]
        assert seen["count"] == f"{number + 1} of 40, {number} answered"
        if attribute[row] in order:
            page.press(str(order.index(attribute[row]) + 1))
        else:
            order.append(attribute[row])
            page.click("typed")
            page.press(VALUES[attribute[row]] + ENTER)
    page.press("s11u")  # skip one row, answer two, and take one back
    browser("refresh", {})
    assert page.look()["count"] == "12 of 40, 10 answered"
    page.press("u" + "".join(str(order.index(value) + 1) for value in attribute[rows[10:]]))
    assert page.look()["count"] == "39 answered"
    sheet = page.save()
    expected = np.array([VALUES[0], f"'{VALUES[1]}"])[attribute[rows]]
    expected[9] = ""
    assert sheet["answer"].tolist() == expected.tolist()
    blank = pd.read_csv(tmp_path / "answers.csv", dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(sheet.assign(answer=""), blank)
    summary = train(tmp_path / "run", labels=page.saved, steps=30, **flags)
    assert sorted(summary["attribute_values"]) == VALUES
    assert "39 confirmed answers" in summary["note"]
    assert summary["test"]["average_accuracy"] > 0.8


@pytest.mark.slow
def test_a_models_answers_for_images_are_confirmed_or_corrected(
    browser, tmp_path, tiny_backbone, monkeypatch
):
    monkeypatch.setattr(
        "wgdro_plugin.backbones._zero_shot.likeliest_descriptions",
        lambda items, *_: [0] * len(items),
    )
    flags = {"image_column": "file", "backbone": tiny_backbone, "zero_shot_model": "any", "n": 3}
    flags |= {"data": image_table(tmp_path), "target": "kind", "describe": ["dim", "blue"]}
    assert wgdro("label", output_dir=tmp_path, **flags) == 0
    page = Page(browser, tmp_path)
    seen = page.look()
    assert (seen["image"], seen["hint"]) == (32, "Model-labelled, not yet confirmed: dim")
    page.press(ENTER + "2")
    answers = page.save()[["answer", "model_answer"]].to_numpy().tolist()
    assert answers == [["dim", "dim"], ["blue", "dim"], ["", "dim"]]
