"""The audit lists wrong classes, and a person's corrections come back through --labels."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.labelling.page import ENTER, Page, read_sheet
from tests.synthetic import flipped, refusal, shortcut, train, wgdro
from wgdro_plugin.data.loaders._features_file import save_features_file
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

OUTCOMES, SITES = np.array(["ill", "well"]), np.array(["north", "south"])


class Case:
    """An audit of a table without a split, or of a features file."""

    def __init__(self, folder, rate=0.1, as_table=True):
        x, y, attribute = shortcut(1200, agreement=0.6)
        x[np.arange(len(y)), y] += 1.5
        self.truth, self.given, self.sites = (
            OUTCOMES[y],
            OUTCOMES[flipped(y, rate, 5)],
            SITES[attribute],
        )
        self.folder, self.file, site = (
            folder,
            folder / "answers.csv",
            SITES[flipped(attribute, 0.1)],
        )
        if as_table:
            self.table = (
                pd.DataFrame(x.round(3)).add_prefix("x").assign(outcome=self.given, site=site)
            )
            self.table.to_csv(folder / "data.csv", index=False)
            self.flags = {"data": folder / "data.csv", "target": "outcome", "attribute": "site"}
        else:
            split = np.tile(["train", "train", "val", "test"], 300)
            np.savez(folder / "data.npz", x=x, y=self.given, attribute=site, split=split)
            self.flags = {"data": folder / "data.npz"}
        self.audit()

    def audit(self, **more):
        assert wgdro("audit", output_dir=self.folder, **self.flags, **more) == 0
        self.ranked = pd.read_csv(self.folder / "wrong_classes.csv")
        self.sheet = read_sheet(self.file)

    def correct(self):
        """Answers every question on a class, and gives those rows."""
        rows, is_asked = self.sheet["row"].astype(int), self.sheet["given_class"] != ""
        self.sheet["class_answer"] = np.where(is_asked, self.truth[rows], "")
        self.sheet.to_csv(self.file, index=False)
        return rows[is_asked].to_numpy()

    def load(self, **more):
        return load_dataset(resolve_config({k: str(v) for k, v in (self.flags | more).items()}))


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


def test_the_audit_ranks_the_wrong_classes(capsys, case):
    top = case.ranked.head(80)
    assert (top["suggested"] == case.truth[top["row"]]).mean() > 0.9
    assert (top["class"] == case.given[top["row"]]).all()
    n_wrong = (case.given != case.truth).sum()
    assert case.ranked["probability_wrong"].sum() == pytest.approx(n_wrong, rel=0.15)
    assert f"row {top['row'][0]} " in capsys.readouterr().out
    rate = json.loads((case.folder / "audit.json").read_text())["class_noise_rate"]
    assert rate == pytest.approx(n_wrong / 1200, abs=0.02)


def test_right_classes_are_only_ranked(tmp_path):
    case = Case(tmp_path, rate=0)
    assert len(case.ranked) == 1200 and case.ranked["probability_wrong"].isna().all()
    assert (case.sheet["given_class"] != "").sum() == 20
    assert "is only ranked" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize("as_table", [True, False])
def test_corrections_replace_the_classes_and_move_no_row(tmp_path, as_table):
    case = Case(tmp_path, as_table=as_table)
    rows = case.correct()
    expected = np.where(np.isin(range(1200), rows), case.truth, case.given)
    for answer in ("", case.sites[case.sheet["row"].astype(int)]):
        case.sheet.assign(answer=answer).to_csv(case.file, index=False)
        before, after = case.load(seed=3), case.load(seed=3, labels=case.file)
        assert np.array_equal(OUTCOMES[after.y], expected) and (after.y != before.y).sum() > 80
        assert np.array_equal(after.split, before.split)
        assert set(np.flatnonzero(after.given(np.arange(1200)).class_is_verified)) == set(rows)
    case.audit(labels=case.file)
    assert not np.isin(case.ranked["row"], rows).any()
    assert np.array_equal(OUTCOMES[case.load(labels=case.file).y], expected)  # the checks hold


def test_train_and_evaluate_score_against_a_persons_classes(case, tmp_path):
    case.table.assign(guess=case.truth).to_csv(case.flags["data"], index=False)
    expected = case.given.copy()
    rows = case.correct()
    expected[rows] = case.truth[rows]
    flags = case.flags | {"labels": case.file}
    assert wgdro("evaluate", output_dir=tmp_path / "report", prediction="guess", **flags) == 0
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert report["average_accuracy"] == pytest.approx((expected == case.truth).mean())
    plain, corrected = (
        train(tmp_path / name, drop="guess", steps=50, **own)["test"]["average_accuracy"]
        for name, own in (("plain", case.flags), ("corrected", flags))
    )
    assert corrected > plain + 0.04


def test_no_class_answer_is_lost_or_misread(case, capsys):
    case.correct()
    written = case.file.read_bytes()
    assert wgdro("audit", output_dir=case.folder, **case.flags) == 0
    assert case.file.read_bytes() == written
    flags = case.flags | {"labels": case.file, "output_dir": case.folder / "run"}
    case.sheet.loc[0, "class_answer"] = "wel"
    case.sheet.to_csv(case.file, index=False)
    assert "'wel' at line 2 is none of ill, well" in refusal(capsys, "train", **flags)
    case.sheet.loc[[0, 0]].assign(class_answer=OUTCOMES).to_csv(case.file, index=False)
    assert f"two classes for row {case.sheet['row'][0]}" in refusal(capsys, "train", **flags)


def test_the_page_corrects_both(case, browser):
    page, asked = Page(browser, case.folder), case.sheet[case.sheet["given_class"] != ""]
    page.press("2")
    page.click("#other")
    first, second = asked.iloc[0], asked.iloc[1]
    assert page.look("question", "keys", "hint") == [
        "What is this row's class: ill or well?",
        {"1": "ill", "2": "well"},
        f"Labelled {first['given_class']}, perhaps {first['suggested_class']}",
    ]
    page.press(str(1 + (first["suggested_class"] == "well")) + ENTER + "1ux")
    page.reload()
    assert page.look("count", "unsaved") == ["103 of 200, 3 answered", "3 unsaved"]
    saved = page.save()
    expected = {first["row"]: first["suggested_class"], second["row"]: second["given_class"]}
    assert dict(saved.loc[saved["class_answer"] != "", ["row", "class_answer"]].values) == expected
    assert saved["answer"].tolist() == ["south"] + [""] * (len(saved) - 1)
    assert OUTCOMES[case.load(labels=page.saved).y[int(first["row"])]] == first["suggested_class"]


def test_a_later_page_saves_the_classes_that_an_earlier_one_asked(case, browser):
    page = Page(browser, case.folder)
    page.click("#other")
    row = page.look("cells")[0]["row"]
    page.press("1")
    assert wgdro("label", output_dir=case.folder, n=3, **case.flags) == 0
    page.reload()
    assert page.save().set_index("row")["class_answer"][row] == "ill"
    assert np.flatnonzero(case.load(labels=page.saved).class_is_verified).tolist() == [int(row)]


def test_a_features_file_keeps_which_classes_are_verified(case, tmp_path):
    rows = case.correct()
    dataset, path = case.load(labels=case.file), str(tmp_path / "embedded.npz")
    save_features_file(path, dataset.inputs, dataset.inputs, {}, dataset)
    again = load_dataset(resolve_config({"data": path}))
    assert np.array_equal(again.y, dataset.y)
    assert set(np.flatnonzero(again.class_is_verified)) == set(rows)
