"""train, predict and audit with a numeric target."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import prices, refusal, train, wgdro
from wgdro_plugin.tables import is_quantity

COLUMNS = {"target": "price", "attribute": "market"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.csv"
    prices().to_csv(path, index=False)
    return path


def test_under_noise_the_worst_error_is_near_that_of_clean_group_dro(tmp_path, data, capsys):
    def worst(algorithm, **flags):
        summary = train(tmp_path / algorithm, data=data, algorithm=algorithm, **COLUMNS, **flags)
        assert [group["name"] for group in summary["test"]["groups"]] == ["large", "small"]
        return summary["test"]["worst_group_error"]

    plain, clean = worst("ERM", test_groups="given"), worst("GroupDRO", test_groups="given")
    assert worst("WGDRO_EM", group_noise="attribute:0.3") < clean + (plain - clean) / 4 < plain - 20
    assert "error (RMSE)" in capsys.readouterr().out


def test_predictions_are_in_the_targets_units_and_give_the_summarys_error(tmp_path, data):
    summary = train(tmp_path, data=data, steps=20, **COLUMNS)
    assert wgdro("predict", run_dir=tmp_path, data=data, output=tmp_path / "p.csv") == 0
    errors = pd.read_csv(tmp_path / "p.csv")["prediction"] - prices()["price"]
    splits = [summary[name] for name in ("train", "val", "test")]
    squares = sum(split["count"] * split["average_error"] ** 2 for split in splits)
    assert (errors**2).sum() == pytest.approx(squares)
    assert summary["selection"]["score"] == pytest.approx(-summary["val"]["worst_group_error"])


def test_decimal_commas_and_a_features_file_give_the_same_error(tmp_path):
    table = prices(300).assign(split=["train", "train", "val", "test"] * 75)
    table.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    arrays = {"x": table.iloc[:, :3], "y": table["price"], "split": [*table["split"]]}
    np.savez(tmp_path / "a.npz", **arrays)
    flags = {"algorithm": "ERM", "steps": 10}
    text = train(tmp_path / "a", data=tmp_path / "a.csv", target="price", drop="market", **flags)
    stored = train(tmp_path / "b", data=tmp_path / "a.npz", **flags)
    assert text["test"]["average_error"] == pytest.approx(stored["test"]["average_error"])


def test_a_small_group_with_wide_features_does_not_make_the_descent_diverge(tmp_path):
    table, rng = prices(1500), np.random.default_rng(0)
    table.loc[:39, "market"] = "tiny"
    wide = rng.normal(size=(1500, 1)) + 0.1 * rng.normal(size=(1500, 8))
    table[[f"w{i}" for i in range(8)]] = wide * np.where(table[["market"]] == "tiny", 12, 1)
    table.loc[:39, "price"] += 400 * rng.normal(size=40)
    table.to_csv(tmp_path / "a.csv", index=False)
    train(tmp_path, data=tmp_path / "a.csv", algorithm="GroupDRO", test_groups="given", **COLUMNS)
    records = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert max(record["train_loss"] for record in records) < 20


def test_class_codes_are_not_taken_for_a_quantity():
    assert not is_quantity(pd.Series(np.arange(1000) % 100 * 1.0))
    assert not is_quantity(pd.Series(np.arange(1000) % 7 / 2))
    assert is_quantity(pd.Series(np.arange(1000) % 100 / 2))
    assert is_quantity(pd.Series(np.random.default_rng(0).geometric(0.02, 1000) * 1.0))


@pytest.mark.parametrize(
    ("cell", "flags", "words"),
    [
        (None, {}, "'price' is blank at line 5"),
        ("high", {}, "'high'"),
        ("1", {"algorithm": "JTT"}, "JTT needs classes"),
        ("1", {"selection": "worst_class"}, "worst_class needs classes"),
        ("1", {"task": "classification"}, "holds no classes"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, cell, flags, words):
    table, path = prices(200).astype({"price": object}), tmp_path / "a.csv"
    table.loc[3, "price"] = cell
    table.to_csv(path, index=False)
    assert words in refusal(capsys, "train", data=path, output_dir=tmp_path, **COLUMNS | flags)


def test_an_audit_finds_the_noise(tmp_path, data):
    flags = {"group_noise": "attribute:0.2", **COLUMNS}
    assert wgdro("audit", data=data, output_dir=tmp_path, **flags) == 0
    found = json.loads((tmp_path / "audit.json").read_text())["estimated_noise_rate"]
    assert found == pytest.approx(0.2, abs=0.03)
