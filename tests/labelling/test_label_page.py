"""The labelling page in a real browser."""

import numpy as np
import pandas as pd
import pytest

from tests.labelling.page import ENTER, LEFT, PAGE_DOWN, RIGHT, Page, read_sheet
from tests.synthetic import image_table, people, shortcut, train, wgdro
from tests.wilds_folders import save_text_backbone

HOSTILE = [
    "</script><script>document.title = 1</script>",
    '<img src=x onerror="document.title = 2"> {{ 7 * 7 }} <!--',
    '=HYPERLINK("x"), "quoted"\nand a second line \u2028 é 🐦',
]
VALUES = ["<b>north</b>", '=1+1, "south"']


@pytest.fixture
def label(tmp_path):
    """Runs `wgdro label` on a small table."""
    people(200).drop(columns="site").to_csv(tmp_path / "data.csv", index=False)

    def run(**flags):
        usual = {"data": tmp_path / "data.csv", "target": "outcome", "output_dir": tmp_path, "n": 6}
        assert wgdro("label", **usual | flags) == 0

    return run


def answers_of(sheet):
    return dict(sheet.loc[sheet["answer"] != "", ["row", "answer"]].to_numpy().tolist())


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
        assert seen["cells"]["<i>note</i>"] == HOSTILE[row % 3]
        assert seen["count"] == f"{number + 1} of 40, {number} answered"
        if attribute[row] in order:
            page.press(str(order.index(attribute[row]) + 1))
        else:
            order.append(attribute[row])
            page.click("#typed")
            page.press(VALUES[attribute[row]] + ENTER)
    page.press("s11u")  # skip one row, answer two, and take one back
    page.reload()
    assert page.look()["count"] == "12 of 40, 10 answered"
    page.press("u" + "".join(str(order.index(value) + 1) for value in attribute[rows[10:]]))
    assert page.look()["count"] == "39 answered"
    sheet = page.save()
    expected = np.array([VALUES[0], f"'{VALUES[1]}"])[attribute[rows]]
    expected[9] = ""
    assert sheet["answer"].tolist() == expected.tolist()
    blank = read_sheet(tmp_path / "answers.csv")
    pd.testing.assert_frame_equal(sheet.assign(answer="", possible_answers=""), blank)
    summary = train(tmp_path / "run", labels=page.saved, steps=30, **flags)
    assert sorted(summary["attribute_values"]) == VALUES
    assert "39 confirmed answers" in summary["note"]
    assert summary["test"]["average_accuracy"] > 0.8


@pytest.mark.parametrize("first", [{"values": ["south", "north"]}, {}], ids=["named", "typed"])
def test_a_value_keeps_its_key_in_a_second_batch(browser, label, tmp_path, first):
    label(**first)
    page = Page(browser, tmp_path)
    page.press("21" if first else f"south{ENTER}north{ENTER}{LEFT}{LEFT}21")
    assert page.save()["answer"].tolist()[:3] == ["north", "south", ""]
    label(labels=page.saved, output_dir=tmp_path / "second")  # of which the browser knows nothing
    assert Page(browser, tmp_path / "second").look("keys") == [{"1": "south", "2": "north"}]


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (["0", "1"], {"0": "0", "1": "1"}),
        (["other", "2", "10", "1"], {"A": "other", "2": "2", "B": "10", "1": "1"}),
    ],
)
def test_a_digit_records_only_itself(browser, label, tmp_path, values, keys):
    label(values=values)
    page = Page(browser, tmp_path)
    page.press("1" + LEFT)
    assert page.look("keys", "hint") == [keys, "Your answer: 1"]


def test_a_double_click_gives_one_answer(browser, label, tmp_path):
    label(values=["north", "south"])
    page = Page(browser, tmp_path)
    page.click("#values button", times=2)
    assert page.look("count") == ["2 of 6, 1 answered"]
    page.click("#skip", times=2)
    assert page.look("count") == ["3 of 6, 1 answered"]


def test_new_values_are_typed_without_a_click(browser, label, tmp_path):
    label()
    page = Page(browser, tmp_path)
    page.press(f"forest{ENTER}1sea{ENTER}2desert{ENTER}s")
    assert page.save()["answer"].tolist() == ["forest", "forest", "sea", "sea", "desert", ""]


def test_skipping_an_answered_row_removes_its_answer(browser, label, tmp_path):
    label(values=["north", "south"])
    page = Page(browser, tmp_path)
    page.press(f"121{LEFT * 3}{RIGHT}s")
    assert page.save()["answer"].tolist()[:3] == ["north", "", "north"]
    label(labels=page.saved)  # the answers are now the file's own
    page.reload()
    page.press(f"{RIGHT}s")
    assert page.save()["answer"].tolist()[:3] == ["north", "", ""]


def test_unsaved_answers_are_shown_and_outlive_another_command(browser, label, tmp_path):
    label(values=["north", "south"])
    rows = read_sheet(tmp_path / "answers.csv")["row"]
    page = Page(browser, tmp_path)
    page.press("121")
    given = dict(zip(rows, ["north", "south", "north"], strict=False))
    label(n=1, seed=5, drop="x0")
    page.reload()
    assert page.look("warning")[0].startswith("3 more unsaved")
    label(n=8)
    page.reload()
    assert page.look("unsaved", "keys") == ["3 unsaved", {"1": "north", "2": "south"}]
    label(n=1, seed=5)  # it asks about none of those rows
    page.reload()
    assert page.look("count", "unsaved") == ["1 of 1, 0 answered", "3 unsaved"]
    assert answers_of(page.save()) == given
    assert page.look("unsaved") == [""]
    label(labels=page.saved)
    page.reload()
    assert page.look("count", "unsaved") == ["1 of 10, 3 answered", ""]


def test_stored_answers_reach_no_other_question_and_no_changed_row(browser, label, tmp_path):
    label(values=["north", "south"])
    page = Page(browser, tmp_path)
    page.press("12")
    label(values=["dim", "bright"])
    page.reload()
    assert page.look("count", "keys") == ["1 of 6, 0 answered", {"1": "dim", "2": "bright"}]
    page.press("1")
    label(values=["north", "south"])
    page.reload()
    assert page.look("count") == ["3 of 6, 2 answered"]
    table = pd.read_csv(tmp_path / "data.csv")
    table.assign(x0=table["x0"] + 1).to_csv(tmp_path / "data.csv", index=False)
    label(values=["north", "south"])
    page.reload()
    assert page.look("count", "unsaved") == ["1 of 6, 0 answered", ""]


def test_the_page_saves_the_lines_and_columns_that_a_user_added(browser, label, tmp_path):
    label(values=["north", "south"])
    sheet = read_sheet(tmp_path / "answers.csv").assign(notes=["hard", *[""] * 5])
    sheet.loc[len(sheet)] = [*[""] * (sheet.shape[1] - 1), "ask the ward"]
    sheet.to_csv(tmp_path / "answers.csv", index=False)
    label(values=["north", "south"])
    page = Page(browser, tmp_path)
    page.press("21")
    assert page.look("count") == ["3 of 6, 2 answered"]
    saved = page.save()[["answer", "notes"]].to_numpy().tolist()
    assert saved[:3] == [["south", "hard"], ["", "ask the ward"], ["north", ""]]


def test_a_long_text_is_shown_whole_from_its_top_and_scrolls(browser, tmp_path):
    texts = [f"start {i} {'very ' * 8000}end" for i in range(12)]
    pd.DataFrame({"review": texts, "kind": [0, 1] * 6}).to_csv(tmp_path / "t.csv", index=False)
    flags = {"data": tmp_path / "t.csv", "target": "kind", "text_column": "review", "n": 3}
    flags |= {"backbone": save_text_backbone(tmp_path / "encoder"), "values": ["calm", "rude"]}
    assert wgdro("label", output_dir=tmp_path, **flags) == 0
    assert read_sheet(tmp_path / "answers.csv")["review"][0].endswith("[cut: see label.html]")
    page, depths = Page(browser, tmp_path), [0]
    for key in (" ", PAGE_DOWN):
        page.press(key)
        depths += page.look("scrolled")
    assert 0 < depths[1] < depths[2]
    assert page.look("count") == ["1 of 3, 0 answered"]
    page.press("1")
    seen = page.look()
    assert (seen["scrolled"], seen["text"]) == (0, texts[int(seen["cells"]["row"])])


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
