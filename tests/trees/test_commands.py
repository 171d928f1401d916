import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import trees
from tests.trees.models import FIXTURES
from tests.trees.tables import shifting
from trees._cli import main

COLUMNS = ["--target", "outcome", "--environment", "site"]
CHEAP = ["--n_estimators", "3", "--regret_weight", "10"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, e = shifting(300)
    frame = pd.DataFrame(X.round(2), columns=["stable", "shifting", "noise"])
    frame["outcome"], frame["site"] = np.array(["=ill", "well"])[y], np.array([2, 10, 1])[e]
    frame["diet"] = np.resize(["meat", "fish", None, "plants"], 300)
    frame.loc[::9, "noise"] = np.nan
    frame.to_csv("table.csv", index=False)
    return frame


def evaluate(capsys, *flags, file="table.csv"):
    assert main(["evaluate", file, *COLUMNS, *CHEAP, "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_evaluate_scores_each_model_on_the_environment_that_it_did_not_see(table, capsys):
    report = evaluate(capsys, "--drop", "diet", "noise")
    X, y, held = table[["stable", "shifting"]], table["outcome"], table["site"] == 10
    ours = trees.RegretTreeClassifier(regret="contrast", regret_weight=10, max_depth=5)
    ours.fit(X[~held], y[~held], environments=table["site"][~held])
    theirs = DecisionTreeClassifier(max_depth=5, random_state=0).fit(X[~held], y[~held])
    for name, model in (("regret_tree", ours), ("sklearn_tree", theirs)):
        found = report["scores"][name]
        assert found["accuracy"]["by_environment"]["10"] == model.score(X[held], y[held])
        auc = roc_auc_score(y[held], model.predict_proba(X[held])[:, 1])
        assert found["auc"]["by_environment"]["10"] == pytest.approx(auc)
    briers = found["brier"]["by_environment"]
    assert list(briers) == ["1", "2", "10"]
    assert found["brier"]["worst"] == max(briers.values())
    assert found["brier"]["mean"] == pytest.approx(np.mean([*briers.values()]))
    assert found["auc"]["worst"] == min(found["auc"]["by_environment"].values())
    assert len(report["scores"]) == 6
    assert report["least_stable_features"][0]["feature"] == "shifting"


def test_evaluate_gives_the_same_scores_for_a_spreadsheets_export(table, capsys):
    table.rename(columns=str.upper).to_csv(
        "export.csv", sep=";", decimal=",", index=False, encoding="utf-16", na_rep="N/A"
    )
    export = evaluate(capsys, "--encoding", "utf-16", file="export.csv")
    assert export["scores"] == evaluate(capsys)["scores"]


def test_evaluate_does_not_depend_on_the_order_of_the_columns(table, capsys):
    table.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    first, second = evaluate(capsys), evaluate(capsys, file="reversed.csv")
    assert first | {"seconds": 0} == second | {"seconds": 0}


def test_evaluate_shows_what_dropping_an_unstable_column_costs(table, capsys):
    table["shifting"] = np.where(table["shifting"] > 0, "high", "low")  # two features, one column
    table.to_csv("table.csv", index=False)
    report = evaluate(capsys, "--models", "tree", "boosting")
    assert report["unstable_features"] == ["shifting"]
    assert [entry["dropped"] for entry in report["dropping"]] == [[], ["shifting"]]
    by_hand = evaluate(capsys, "--models", "boosting", "--regret_weight", "0", "--drop", "shifting")
    assert report["dropping"][1]["scores"] == by_hand["scores"]["regret_boosting"]
    assert by_hand["dropping"] == by_hand["unstable_features"] == []
    assert main(["evaluate", "table.csv", *COLUMNS, *CHEAP]) == 0
    assert "without 'shifting'" in capsys.readouterr().out


@pytest.mark.filterwarnings("default")
def test_fit_stops_early_aims_at_the_worst_and_names_an_unstable_column(table, capsys):
    flags = "--model boosting --n_estimators 500 --early_stopping --regret_weight cv_worst"
    assert main(["fit", "table.csv", *COLUMNS, *flags.split(), "--output", "model.npz"]) == 0
    (out, err), model = capsys.readouterr(), trees.load("model.npz")
    assert model.regret_weight == "cv_worst"
    assert model.n_estimators_ < 500
    assert f"in {model.n_estimators_} rounds" in out
    assert "more than chance: 'shifting'" in err


def test_a_target_is_numeric_by_the_rule_of_wgdro_unless_the_task_says_otherwise(table, capsys):
    table.assign(outcome=table["stable"] * 3 + table["shifting"]).to_csv("table.csv", index=False)
    assert list(evaluate(capsys)["scores"]["regret_boosting"]) == ["r2", "rmse", "mae"]
    table.assign(outcome=table["stable"].round().clip(-1, 1)).to_csv("table.csv", index=False)
    assert evaluate(capsys)["scores"]["regret_tree"]["accuracy"]["mean"] > 0.95
    assert evaluate(capsys, "--task", "regression")["scores"]["regret_tree"]["r2"]["mean"] > 0.9


def test_evaluate_copes_with_classes_and_columns_that_one_environment_alone_has(table, capsys):
    table["outcome"] = np.where(table["site"] == 1, "rare", "usual")
    table["local"] = np.where(table["site"] == 2, table["noise"], np.nan)
    table.to_csv("table.csv", index=False)
    for found in evaluate(capsys)["scores"].values():
        assert found["auc"]["mean"] is None
        assert (found["accuracy"]["worst"], found["brier"]["worst"]) == (0, 2)
    assert main(["evaluate", "table.csv", *COLUMNS, *CHEAP]) == 0
    assert "Least stable features" in capsys.readouterr().out


@pytest.mark.parametrize("model", ["tree", "forest", "boosting"])
def test_fit_then_predict_on_shuffled_columns(table, model):
    flags = ["--model", model, "--regret_weight", "1", "--output", "model.npz"]
    assert main(["fit", "table.csv", *COLUMNS, *flags]) == 0
    new = table.iloc[:, ::-1].drop(columns="outcome").assign(id=[f"{i:04}" for i in range(300)])
    new.to_csv("new.csv", index=False)
    assert main(["predict", "model.npz", "new.csv", "--output", "out.csv", "--keep", "id"]) == 0
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert list(out) == ["id", "prediction", "probability_=ill", "probability_well"]
    assert list(out["id"]) == list(new["id"])
    assert (out["prediction"] == table["outcome"].replace("=ill", "'=ill")).mean() > 0.75


def test_predict_takes_a_model_that_was_fitted_on_a_data_frame(table):
    X = table[["noise", "shifting"]]
    model = trees.RegretTreeRegressor(regret_weight=0).fit(X, table["stable"])
    trees.save(model, "model.npz")
    assert main(["predict", "model.npz", "table.csv", "--output", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict(X))


def test_the_stored_model_of_format_1_predicts_as_it_did(tmp_path):
    model, rows = FIXTURES / "format_1.npz", FIXTURES / "format_1.csv"
    assert main(["predict", str(model), str(rows), "--output", str(tmp_path / "out.csv")]) == 0
    found, expected = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(rows)
    pd.testing.assert_frame_equal(found, expected[found.columns])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate table.csv --target outcom --environment site", "Did you mean 'outcome'"),
        ("evaluate table.csv --target outcome", "--environment is required"),
        ("evaluate table.csv --target outcome --environment diet", "'diet' is blank at line 4"),
        ("evaluate table.csv --target noise --environment site", "the target 'noise' is blank"),
        ("evaluate table.csv --target site --environment SITE", "both the target and"),
        (
            "evaluate table.csv --target outcome --environment site --task regression",
            "needs numbers",
        ),
        ("evaluate odd.csv --target outcome --environment id", "limit is 256"),
        ("evaluate odd.csv --target outcome --environment one --drop id", "has one value"),
        ("evaluate odd.csv --target one --environment site", "a single class"),
        ("fit huge.csv --target outcome --output m.npz", "too large for float32"),
        ("fit table.csv --target outcome --output table.csv", "is no output of"),
        ("predict model.npz odd.csv --output table.csv", "is no output of"),
        ("fit table.csv --target outcome --output m --model tree --n_estimators 5", "applies only"),
        ("fit table.csv --target outcome --output m --early_stopping", "applies only"),
        ("fit table.csv --target outcome --output m --regret_weight -1", "cv or a number"),
        ("predict table.csv odd.csv --output out.csv", "not a model"),
        ("predict model.npz table.csv --output out.csv", "unknown feature column 'dose'"),
    ],
)
def test_a_mistake_gets_one_line(table, capsys, tmp_path, line, message):
    table.assign(id=range(300), one=1).to_csv("odd.csv", index=False)
    table.assign(stable=1e39).to_csv("huge.csv", index=False)
    (tmp_path / "model.npz").write_bytes((FIXTURES / "format_1.npz").read_bytes())
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.filterwarnings("default")
def test_fit_without_environments_warns_in_one_line(table, capsys):
    assert main(["fit", "table.csv", "--target", "outcome", "--output", "model.npz"]) == 0
    assert capsys.readouterr().err.startswith("trees: warning: without --environment")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "trees", "evaluate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--environment" in result.stdout
    assert "numpy" not in result.stderr
