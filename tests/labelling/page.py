"""A person at the labelling page."""

import time

import pandas as pd

ENTER, LEFT, RIGHT, PAGE_DOWN = "\ue007", "\ue012", "\ue014", "\ue00f"
_LOOK = """const text = id => document.getElementById(id).textContent;
return {
    title: document.title,
    ...Object.fromEntries(['count', 'unsaved', 'warning', 'question', 'hint', 'text', 'kept'].map(
        id => [id, text(id)])),
    cells: Object.fromEntries([...document.querySelectorAll('dl div')].map(
        pair => [...pair.children].map(part => part.textContent))),
    keys: Object.fromEntries([...document.querySelectorAll('#values button')].map(
        button => [...button.childNodes].map(part => part.textContent))),
    scrolled: document.getElementById('row').scrollTop,
    markup: document.querySelectorAll('b, i, img:not(#image)').length,
    image: document.getElementById('image').naturalWidth,
    fetched: performance.getEntriesByType('resource').length,
}"""


def read_sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Page:
    def __init__(self, browser, folder):
        self.send, self.saved = browser, folder / "downloads" / "answers.csv"
        downloads = {"behavior": "allow", "downloadPath": str(self.saved.parent)}
        browser("goog/cdp/execute", {"cmd": "Browser.setDownloadBehavior", "params": downloads})
        browser("url", {"url": (folder / "label.html").as_uri()})

    def look(self, *names):
        seen = self.send("execute/sync", {"script": _LOOK, "args": []})
        return [seen[name] for name in names] if names else seen

    def reload(self):
        self.send("refresh", {})

    def press(self, keys):
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self.send("actions", {"actions": [{"type": "key", "id": "keys", "actions": strokes}]})

    def click(self, selector, times=1):
        found = self.send("element", {"using": "css selector", "value": selector})
        moves = [{"type": "pointerMove", "origin": found, "x": 0, "y": 0}]
        moves += [{"type": way, "button": 0} for way in ("pointerDown", "pointerUp") * times]
        self.send("actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": moves}]})

    def save(self):
        self.saved.unlink(missing_ok=True)
        self.click("#save")
        deadline = time.monotonic() + 60
        while (
            not (self.saved.exists() and self.saved.stat().st_size) and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        return read_sheet(self.saved)
