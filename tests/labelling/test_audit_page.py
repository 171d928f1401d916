"""The audit's two pages in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.labelling.page import ENTER, Page
from tests.synthetic import flipped, shortcut, wgdro

SEXES = np.array(["Female", "Male"])
CARDS = """return [...document.querySelectorAll('ol')[0].children].map(card => ({
    text: card.innerText,
    place: card.querySelector('small').textContent,
    cells: Object.fromEntries([...card.querySelectorAll('dt')].map(
        name => [name.textContent, name.nextSibling.textContent])),
}))"""


def audited(browser, folder, noise, clarity=4.0, **flags):
    """The cards of the labels to check, the page's text, and wrong_labels.csv."""
    x, y, attribute = shortcut(900, agreement=0.6, clarity=clarity)
    table = pd.DataFrame(x.round(3)).add_prefix("x")
    table = table.assign(outcome=y, sex=SEXES[flipped(attribute, noise)])
    table.to_csv(folder / "data.csv", index=False)
    flags |= {"data": folder / "data.csv", "target": "outcome", "attribute": "sex"}
    assert wgdro("audit", output_dir=folder, **flags) == 0
    browser("url", {"url": (folder / "audit.html").as_uri()})
    cards, text = (
        browser("execute/sync", {"script": script, "args": []})
        for script in (CARDS, "return document.body.innerText")
    )
    return cards, text, pd.read_csv(folder / "wrong_labels.csv")


def test_both_pages_show_the_same_rows_and_say_what_is_asked(browser, tmp_path, capsys):
    cards, text, ranked = audited(browser, tmp_path, 0.2)
    assert "raw rows" in text
    assert "raw rows" in capsys.readouterr().out
    row, given = ranked.loc[0, ["row", "given"]]
    cells = pd.read_csv(tmp_path / "data.csv", dtype=str).drop(columns="sex").loc[row].to_dict()
    assert (cards[0]["place"], cards[0]["cells"]) == (f"row {row}, line {row + 2}", cells)
    page = Page(browser, tmp_path)
    assert page.look("question", "kept", "cells") == [
        "What is this row's sex: Female or Male?",
        f"keep {given}",
        cells | {"row": str(row), "line": str(row + 2)},
    ]
    page.press(ENTER)
    assert page.save()["answer"][0] == given


def test_no_mistake_is_called_certain(browser, tmp_path):
    cards, _, ranked = audited(browser, tmp_path, 0.2, clarity=8)
    assert {re.search("mistake: (.*)", card["text"])[1] for card in cards} == {"over 90%"}
    assert 0.99 < ranked["probability_wrong"].max() < 1


@pytest.mark.parametrize(
    "case",
    [{"noise": 0.2, "clarity": 0}, {"noise": 0.03, "noise_rate": 0}],
    ids=["unknown", "none"],
)
def test_without_a_noise_rate_the_rows_are_only_ranked(browser, tmp_path, case):
    cards, text, ranked = audited(browser, tmp_path, **case)
    assert len(cards) == 60
    assert not any("%" in card["text"] for card in cards)
    assert "only a ranking" in text
    assert ranked["probability_wrong"].isna().all()
