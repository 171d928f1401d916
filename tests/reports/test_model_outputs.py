"""Predictions, scores and chosen labels as users have them, in the command and in Python."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import refusal, shortcut, train, wgdro
from wgdro_plugin import group_report

COLUMNS = {"target": "outcome", "attribute": "site"}
SITE = np.resize(["north", "north", "north", "south", "south"], 120)


def perfect(classes):
    outcome = np.resize(classes, 120)
    return pd.DataFrame({"site": SITE, "outcome": outcome, "prediction": outcome})


@pytest.fixture
def evaluate(tmp_path, capsys):
    def run(table, is_refused=False, **flags):
        table.to_csv(tmp_path / "a.csv", index=False)
        flags = {"data": tmp_path / "a.csv", "output_dir": tmp_path / "out", **COLUMNS, **flags}
        flags = {name: value for name, value in flags.items() if value is not None}
        if is_refused:
            return refusal(capsys, "evaluate", **flags)
        assert wgdro("evaluate", **flags) == 0
        return json.loads((tmp_path / "out" / "report.json").read_text())

    return run


def aucs(table, y_score, **more):
    report = group_report(table["outcome"], table["prediction"], SITE, y_score=y_score, **more)
    return report.by_attribute["auc"].tolist()


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["low", "medium", "high"], ["p_low", "p_medium", "p_high"]),
        (["spam", "not spam"], ["probSpam", "prob-not-spam"]),
        ([">50K", "<=50K"], ["P(>50K)", "P(<=50K)"]),
        ([1, 0, -1], ["p_1", "p_0", "p_-1"]),
        ([10, 2, 1], ["m1_p10", "m1_p2", "m1_p1"]),
    ],
)
def test_columns_of_scores_go_by_name(evaluate, classes, names):
    table = perfect(classes).assign(prediction=classes[0])  # so only the names can tell
    for label, name in zip(classes, names, strict=True):
        table[name] = 0.1 + 0.7 * (table["outcome"] == label)
    assert [row["auc"] for row in evaluate(table, score=names)["by_attribute"]] == [1, 1]
    assert aucs(table, table[names]) == [1, 1]


def test_nameless_scores_in_another_order_are_refused():
    table = perfect(["low", "medium", "high"])
    scores = pd.get_dummies(table["outcome"], dtype=float)
    assert aucs(table, scores.to_numpy()) == [1, 1]
    with pytest.raises(ValueError, match="in this order: high, low, medium"):
        aucs(table, scores[["low", "medium", "high"]].to_numpy())


@pytest.mark.parametrize("name", ["p_cancer", "risk"])
def test_one_score_may_be_that_of_either_class(evaluate, name):
    table = perfect(["healthy", "cancer"])
    table[name] = 0.1 + 0.8 * (table["outcome"] == "cancer")
    assert [row["auc"] for row in evaluate(table, score=name)["by_attribute"]] == [1, 1]
    assert aucs(table, table[name]) == aucs(table, table[name].to_numpy()) == [1, 1]


def test_a_score_whose_class_is_unclear_is_asked_about(evaluate):
    table = perfect(["healthy", "cancer"])
    table["risk"] = 0.1 + 0.3 * (table["outcome"] == "cancer")
    assert "add --positive cancer" in evaluate(table, True, score="risk", positive="healthy")
    table["prediction"] = "healthy"
    assert "Name its class with --positive" in evaluate(table, True, score="risk")
    assert aucs(table, table["risk"], pos_label="cancer") == [1, 1]


def test_a_model_that_is_always_wrong_keeps_its_auc_of_zero():
    table = perfect([0, 1]).assign(prediction=lambda t: 1 - t["outcome"])
    assert aucs(table, 0.9 * table["prediction"].to_numpy()) == [0, 0]


@pytest.mark.parametrize(
    "coding",
    [{1: 0, 2: 1}, {1: 0, 2: 1, 3: 2, 4: 3}, {"cat": "cat", "dog": "dog", "hen": "chicken"}],
)
def test_predictions_in_another_coding_are_refused(evaluate, coding):
    table = perfect(list(coding)).assign(prediction=lambda t: t["outcome"].map(coding))
    assert "is no class of the target" in evaluate(table, True)
    with pytest.raises(ValueError, match="is no class of the target"):
        group_report(table["outcome"], table["prediction"], SITE)


def test_a_class_that_the_rows_lack_is_a_mistake(evaluate):
    table = perfect(["cat", "dog"])
    table.loc[:5, "prediction"] = "hen"
    assert evaluate(table)["average_accuracy"] == 0.95


@pytest.mark.parametrize("column", ["outcome", "prediction"])
def test_true_is_one(evaluate, column):
    assert evaluate(perfect([0, 1]).astype({column: bool}))["worst_group_accuracy"] == 1


def test_training_rows_are_scored_only_on_request(evaluate):
    table = perfect([0, 1]).assign(split=np.repeat(["train", "test"], [80, 40]))
    table.loc[80:, "prediction"] = 0
    assert evaluate(table)["average_accuracy"] == 0.5
    assert evaluate(table, split="all")["rows"] == 120
    assert "add --split train" in evaluate(table.assign(split="train"), True)


def test_a_console_may_lack_the_letters_of_a_label(evaluate, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    report = evaluate(perfect([0, 1]).replace({"north": "Łódź"}))
    console.flush()
    assert b"\\u0141\xf3d\\u017a" in console.buffer.getvalue()
    assert "Łódź" in [row["attribute"] for row in report["by_attribute"]]


def test_rows_chosen_for_being_hard_never_stand_for_their_group(evaluate, tmp_path):
    x, y, site = shortcut(1500, agreement=0.7)
    table = pd.DataFrame(x.round(3)).add_prefix("x").assign(outcome=y)
    table.to_csv(data := tmp_path / "rows.csv", index=False)
    assert wgdro("label", data=data, target="outcome", output_dir=tmp_path, n=80) == 0
    answers = pd.read_csv(labels := tmp_path / "answers.csv", dtype=str)
    rows = answers["row"].astype(int)
    answers.assign(answer=np.array(["north", "south"])[site[rows]]).to_csv(labels, index=False)
    guess = (x[:, 1] - x[:, 0] + 0.3 * (x[:, 3] - x[:, 2]) > 0) * 1
    true = pd.Series(guess == y).groupby([y, site]).mean().min()
    flags = {"labels": labels, "attribute": None}
    report = evaluate(table.assign(prediction=guess), **flags)
    assert report["worst_group_accuracy"] == pytest.approx(true, abs=0.06)
    assert report["worst_group_accuracy_as_labeled"] is None
    assert "as labelled" not in (tmp_path / "out" / "report.html").read_text()
    given = evaluate(table.assign(prediction=guess), True, test_groups="given", **flags)
    assert "chosen for being hard" in given
    flags = {"data": data, "target": "outcome", "labels": labels, "steps": 5}
    assert train(tmp_path / "a", **flags)["train"]["worst_group_accuracy_as_labeled"] is None
    summary = train(tmp_path / "b", test_groups="given", **flags)
    assert summary["train"]["worst_group_accuracy"] is None
