"""No answer is lost, left unused or misread."""

import numpy as np
import pandas as pd
import pytest

from tests.labelling.page import read_sheet
from tests.synthetic import flipped, refusal, shortcut, train, wgdro
from wgdro_plugin.data.loaders._answers import AnswerSheet
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

SITES = np.array(["north", "south"])


class Case:
    """A table without a split, and 40 answers in todo/answers.csv."""

    def __init__(self, folder, **more):
        x, y, attribute = shortcut(400, agreement=0.6)
        self.truth, self.file = SITES[attribute], folder / "todo" / "answers.csv"
        self.table = pd.DataFrame(x.round(3)).add_prefix("x").assign(outcome=y)
        self.flags = {"data": folder / "data.csv", "target": "outcome"}
        self.store()
        assert self.label(n=40, **more) == 0
        self.sheet = read_sheet(self.file)
        self.rows = self.sheet["row"].astype(int).to_numpy()
        self.sheet["answer"] = self.truth[self.rows]
        self.write(self.sheet)

    def store(self, **columns):
        self.table.assign(**columns).to_csv(self.flags["data"], index=False)

    def write(self, sheet, path=None):
        sheet.to_csv(path or self.file, index=False)

    def label(self, **more):
        return wgdro("label", output_dir=self.file.parent, **self.flags, **more)

    def load(self, **more):
        flags = {"labels": self.file} | self.flags | more
        return load_dataset(resolve_config({k: str(v) for k, v in flags.items() if v is not None}))


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


@pytest.mark.parametrize("command", ["label", "audit"])
def test_added_columns_and_lines_are_kept(case, command):
    mine = case.sheet.assign(notes="", unused="")
    mine.insert(2, "by", "me")
    mine.loc[0, "notes"], mine.loc[1, ["answer", "notes"]] = "=sure", ["", "skipped: blurred"]
    added = pd.DataFrame([{"notes": "ask the ward"}, {"row": "399"}])
    case.write(mine := pd.concat([mine[:5], added, mine[5:]], ignore_index=True).fillna(""))
    case.store(site=SITES[flipped((case.truth == "south").astype(int), 0.2)])
    more = {"attribute": "site"} if command == "audit" else {"drop": "site", "n": 5}
    for _ in range(2):
        assert (
            wgdro(command, labels=case.file, output_dir=case.file.parent, **case.flags, **more) == 0
        )
    after, columns = read_sheet(case.file), ["row", "answer", "by", "notes", "unused"]
    assert len(after) > len(mine)
    pd.testing.assert_frame_equal(after[columns][:42], mine[columns].replace("=sure", "'=sure"))
    assert float(after["x0"][6]) == case.table["x0"][399]  # the added row is now a question
    assert (case.load().evidence.verified >= 0).sum() == 39


def test_notes_beside_the_page_join_the_answers_that_it_saved(case, tmp_path, capsys):
    saved = tmp_path / "saved.csv"
    case.write(case.sheet[::-1], saved)
    case.write(case.sheet.assign(answer="", notes=case.sheet["row"] + "!"))
    assert case.label(labels=saved, n=5) == 0
    after = read_sheet(case.file)[:40]
    assert (after["notes"] == after["row"] + "!").all()
    assert (after["answer"] == case.truth[after["row"].astype(int)]).all()
    before = case.file.read_bytes()
    case.write(case.sheet.assign(notes="other"), saved)
    line = refusal(capsys, "label", labels=saved, output_dir=case.file.parent, **case.flags)
    assert f"the notes of row {case.rows[-1]} is '{case.rows[-1]}!'" in line
    assert case.file.read_bytes() == before


def test_notes_may_be_named_like_a_column_of_the_data(case):
    case.store(comment=np.arange(400) % 3)
    mine = case.sheet.copy()
    mine.insert(2, "comment", "mine")
    case.write(mine)
    assert case.label(labels=case.file, n=5) == 0
    after = read_sheet(case.file)
    assert set(after["comment"]) == {"mine", ""}
    assert (after["data: comment"].astype(int) == after["row"].astype(int) % 3).all()
    assert (case.load().evidence.verified >= 0).sum() == 40


def test_a_blank_file_of_other_data_is_replaced(case):
    case.write(case.sheet.assign(answer=""))
    case.table = case.table.rename(columns={"x0": "age"})[::-1]
    case.store()
    assert case.label(n=5) == 0
    after = read_sheet(case.file)
    assert (len(after), "x0" in after) == (5, False)


@pytest.mark.parametrize(("seed", "is_recorded"), [(7, True), (0, False)])
def test_any_seed_uses_all_answers_and_tests_on_rows_that_were_not_sifted(
    tmp_path, seed, is_recorded
):
    case = Case(tmp_path, seed=seed)
    if not is_recorded:
        checks = case.sheet["check"].str.removesuffix("-0")
        case.write(case.sheet.assign(check=checks).drop(columns="possible_answers"))
    untouched = case.load(labels=None, seed=seed).split
    assert (case.load(seed=seed).split == untouched).all()
    other = case.load(seed=1).split
    assert ((other == "test") == (untouched == "test")).all()
    assert (other != untouched).any()  # the seed still draws the validation rows
    summary = train(tmp_path / "run", labels=case.file, seed=1, steps=5, **case.flags)
    assert "40 confirmed answers" in summary["note"]


def test_answers_leave_a_test_split_that_cannot_be_drawn_again(case, caplog):
    case.table = pd.concat([case.table, case.table[:100].assign(x0=9)])
    case.store()
    assert "test" not in case.load().split[case.rows]
    assert "rows leave the test split" in caplog.text


def test_answers_in_a_given_test_split_stay_there_and_group_their_rows(case, tmp_path, caplog):
    tested = case.rows[case.truth[case.rows] == "north"][:8]
    split = np.where(np.isin(np.arange(400), tested), "test", "train")
    case.store(split=split)
    lies = case.sheet["answer"].mask(np.isin(case.rows, tested), "south")
    case.write(case.sheet.assign(answer=lies))
    assert ((case.load().split == "test") == (split == "test")).all()
    assert "8 answers" in caplog.text
    scored = train(tmp_path / "run", labels=case.file, steps=5, **case.flags)["test"]
    assert sum(group["count"] for group in scored["groups"] if "south" in group["name"]) == 8


@pytest.mark.parametrize(
    ("typo", "times", "known"),
    [("nroth", 2, None), ("unsure", 1, None), ("N", 9, "attribute"), ("east", 9, "values")],
)
def test_an_answer_that_is_a_new_value_is_refused_until_it_is_listed(case, typo, times, known):
    more = {"attribute": "site"} if known == "attribute" else {}
    case.store(**{"site": case.truth} if more else {})
    sheet = case.sheet.assign(possible_answers="north | south" if known == "values" else "")
    sheet.loc[3 : 2 + times, "answer"] = typo
    case.write(sheet)
    with pytest.raises(ValueError, match=f"the answer '{typo}' at line 5 is none of"):
        case.load(**more)
    sheet.loc[3, "possible_answers"] = typo
    case.write(sheet)
    assert set(case.load(**more).attribute_values) == {"north", "south", typo}


def test_possible_answers_survive_a_spreadsheets_formulas_and_their_own_separator(tmp_path):
    case = Case(tmp_path, values=["-1", "a|b", "north", "south"])
    case.write(case.sheet.assign(answer=np.resize(["-1", "a|b"], 40)))
    assert case.load().attribute_values == ["-1", "a|b"]


@pytest.mark.parametrize("spelled", ["{:,}".format, "{:.3f}".format], ids=["thousands", "decimals"])
def test_row_numbers_may_be_formatted(tmp_path, spelled):
    lines = [f'"{spelled(row)}",north,w1--' for row in (7, 1000, 12345)]
    (tmp_path / "a.csv").write_text("\n".join(["row,answer,check", *lines]))
    assert AnswerSheet.read(tmp_path / "a.csv").rows.tolist() == [7, 1000, 12345]


def test_an_audit_questions_no_confirmed_answer(case, tmp_path):
    assert wgdro("audit", labels=case.file, output_dir=tmp_path / "audit", **case.flags) == 0
    page = (tmp_path / "audit" / "audit.html").read_text()
    assert "confirmed every label" in page
    assert "Transition matrix" not in page  # nothing was measured
