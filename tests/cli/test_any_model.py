"""--model boosted, evaluate, and what predict and train add for a model's user."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

from tests.synthetic import people, prices, refusal, shortcut, train, wgdro
from wgdro_plugin import group_report
from wgdro_plugin.models._quantile_binning import quantile_binned
from wgdro_plugin.models._stored import tree_outputs, trees_as_arrays

COLUMNS = {"target": "outcome", "attribute": "site"}
BOOSTED = {"model": "boosted", "steps": 10, "lr": 0.3}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boosted")
    people().assign(id=[f"{i:04}" for i in range(700)]).to_csv(folder / "a.csv", index=False)
    return folder, train(folder, data=folder / "a.csv", drop="id", **COLUMNS, **BOOSTED)


def predicted(folder, **flags):
    output = folder / "p.csv"
    assert wgdro("predict", run_dir=folder, data=folder / "a.csv", output=output, **flags) == 0
    return pd.read_csv(output, dtype={"id": str})


def evaluated(capsys, table, folder, **flags):
    table.to_csv(folder / "scored.csv", index=False)
    capsys.readouterr()
    assert wgdro("evaluate", data=folder / "scored.csv", output_dir=folder, json=True, **flags) == 0
    return json.loads(capsys.readouterr().out)


def test_stored_trees_answer_as_scikit_learns():
    x, y, _ = shortcut(300, 3)
    models = [HistGradientBoostingClassifier(max_iter=n).fit(x, y) for n in (2, 4)]
    expected = np.mean([model.decision_function(x + 0.1) for model in models], axis=0)
    assert tree_outputs(trees_as_arrays(models, 3), x + 0.1) == pytest.approx(expected)


def test_trees_fitted_to_snapped_rows_treat_the_rows_themselves_alike():
    x, y, _ = shortcut(600)
    x[::7, 0] = np.nan
    coarse = quantile_binned(pd.DataFrame(x), 16).to_numpy()
    assert pd.DataFrame(coarse).nunique().tolist() == [16] * 7
    model = HistGradientBoostingClassifier(max_iter=5, max_bins=16).fit(coarse, y)
    assert np.array_equal(model.decision_function(x), model.decision_function(coarse))


def test_a_boosted_run_holds_only_tensors_and_predicts_what_it_scored(run):
    folder, summary = run
    assert "trees.value" in torch.load(folder / "checkpoint.pt", weights_only=True)["model"]
    table = predicted(folder, keep=["id", "outcome"])
    hits = sum(
        summary[s]["count"] * summary[s]["average_accuracy"] for s in ("train", "val", "test")
    )
    assert (table["prediction"] == table["outcome"]).sum() == round(hits)
    assert table["id"][7] == "0007"
    assert {entry["column"] for entry in summary["feature_effects"][:2]} == {"x0", "x1"}


def test_probabilities_are_calibrated_and_predictions_follow_the_scores(tmp_path):
    x, y, _ = shortcut(12_000, agreement=0)
    table = pd.DataFrame(x[:, :2].round(3)).add_prefix("x").assign(outcome=y)
    table[(y == 0) | (np.arange(len(y)) % 8 == 0)].to_csv(tmp_path / "a.csv", index=False)
    train(
        tmp_path, data=tmp_path / "a.csv", target="outcome", algorithm="ClassBalancedERM", steps=20
    )
    found = predicted(tmp_path, keep="outcome")
    chance, is_flagged = found["probability_1"], found["score_1"] > found["score_0"]
    bins = (10 * chance).astype(int)
    assert np.abs(np.bincount(bins, chance - found["outcome"])).sum() / len(found) < 0.02
    assert (found["prediction"] == is_flagged).all()
    assert is_flagged.mean() > 1.5 * (chance > 0.5).mean()


def test_a_run_without_a_calibration_says_how_to_add_one(tmp_path, caplog):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format_1", tmp_path / "old")
    flags = {"run_dir": old / "finished", "data": old / "people.csv", "output": old / "p.csv"}
    assert wgdro("predict", **flags) == 0
    assert "stored no calibration" in caplog.text
    caplog.clear()
    train(old / "again", data=old / "people.csv", steps=6, weight_decay=0.3, **COLUMNS)
    assert wgdro("predict", **flags | {"run_dir": old / "again"}) == 0
    assert "stored no calibration" not in caplog.text


def test_boosting_fits_a_numeric_target_that_no_line_does(tmp_path):
    prices(1000).to_csv(tmp_path / "a.csv", index=False)
    flags = {"data": tmp_path / "a.csv", "target": "price", "attribute": "market"}
    assert train(tmp_path, **flags, **BOOSTED)["test"]["worst_group_error"] < 80


def test_a_linear_effect_is_the_coefficient_times_the_spread(tmp_path):
    table = prices(1500).assign(price=lambda t: 7 * t["rooms"] - 3 * t["size"])
    table.assign(rooms=1000 * table["rooms"]).to_csv(tmp_path / "a.csv", index=False)
    summary = train(tmp_path, data=tmp_path / "a.csv", target="price", algorithm="ERM")
    found = [(e["column"], e["direction"], e["effect"]) for e in summary["feature_effects"][:2]]
    near = lambda value: pytest.approx(value, rel=0.15)  # noqa: E731
    assert found == [("rooms", "raises", near(7)), ("size", "lowers", near(3))]


def test_a_runs_report_agrees_with_its_summary(run):
    folder, summary = run
    assert summary["report"]["worst_group_accuracy"] == pytest.approx(
        summary["test"]["worst_group_accuracy"]
    )
    assert "<svg" in (folder / "report.html").read_text()


def test_evaluate_gives_the_report_of_python_and_keeps_labels_as_text(tmp_path, capsys):
    table = people().replace({"south": "<b>south"})
    table["guess"] = np.where(table["x1"] + table["x3"] / 3 > table["x0"], "well", "ill")
    features = table.drop(columns=["outcome", "site", "guess", "x1"])
    expected = group_report(
        table["outcome"], table["guess"], table["site"], features, y_score=table["x1"]
    )
    table = table.assign(guess=table["guess"].str.upper(), name=[f"p{i}" for i in range(700)])
    found = evaluated(capsys, table, tmp_path, prediction="guess", score="x1", **COLUMNS)
    assert found["worst_group_interval"] == pytest.approx(expected.worst_group_interval)
    assert [row["auc"] for row in found["by_attribute"]] == pytest.approx(
        [*expected.by_attribute["auc"]]
    )
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;south" in page
    assert "<b>south" not in page
    assert "://" not in page


def test_evaluate_reads_what_predict_wrote(run, tmp_path, capsys):
    table = predicted(run[0], keep=["outcome", "site"]).assign(split=["train", "test"] * 350)
    found = evaluated(capsys, table, tmp_path, split="test", **COLUMNS)
    assert (found["rows"], found["noise"]) == (350, None)
    assert found["by_attribute"][0]["auc"] > 0.9


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("train", {"model": "boosted", "algorithm": "JTT"}, "JTT needs gradients"),
        ("train", {"model": "boosted", "hard_max": True}, "hard_max does not apply"),
        ("evaluate", {"prediction": "x0"}, "a probability goes beside it"),
        ("evaluate", {"prediction": "gues"}, "unknown prediction column"),
        ("evaluate", {"prediction": "job", "split": "test"}, "--split needs a column"),
    ],
)
def test_bad_input_is_named(run, tmp_path, capsys, command, flags, words):
    data = run[0] / "a.csv"
    flags = COLUMNS | {"drop": "id"} | flags
    assert words in refusal(capsys, command, data=data, output_dir=tmp_path, **flags)


def test_a_linear_runs_folder_is_not_taken_for_a_boosted_one(run, tmp_path, capsys):
    flags = {"data": run[0] / "a.csv", "drop": "id", "steps": 2, **COLUMNS}
    train(tmp_path, **flags)
    assert "model is" in refusal(capsys, "train", output_dir=tmp_path, model="boosted", **flags)
