"""train, predict and audit on a user's table."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import people, refusal, train, wgdro

COLUMNS = {"target": "outcome", "attribute": "site"}


def written(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, train(folder, data=written(people(), folder / "people.csv"), **COLUMNS)


def predictions(run_dir, data, **flags):
    output = data.with_name("predictions.csv")
    assert wgdro("predict", run_dir=run_dir, data=data, output=output, **flags) == 0
    return pd.read_csv(output)


def test_figures_on_a_users_labels_are_called_a_denoised_estimate(run):
    summary = run[1]
    assert summary["test"]["groups_are"] == "denoised estimate"
    assert [summary[split]["count"] for split in ("train", "val", "test")] == [448, 112, 140]
    assert summary["estimated_noise_rate"] == pytest.approx(0.2, abs=0.05)
    assert summary["group_estimation"] is None
    assert summary["test"]["groups"][0]["name"] == "outcome=ill, site=north"


def test_a_class_of_one_row_is_named(tmp_path, caplog):
    table = people()
    table.loc[3, "outcome"] = "ilk"
    train(tmp_path / "run", data=written(table, tmp_path / "a.csv"), steps=2, **COLUMNS)
    assert "'ilk' only at line 5" in caplog.text


def test_a_file_as_people_save_it_gives_the_same_figures(tmp_path, run):
    table = people().rename(columns={"outcome": " Outcome", "site": "SITE"})
    table.loc[::5, "SITE"] = table["SITE"].str.upper() + " "
    table["job"] = table["job"].str.replace("cook", "cuisinière")
    body = table.to_csv(index=False, sep=";", decimal=",", na_rep="N/A", lineterminator="\r\n")
    (tmp_path / "a.csv").write_bytes(f"Survey of März\r\n\r\n{body};;\r\n".encode("cp1252"))
    summary = train(tmp_path / "a", data=tmp_path / "a.csv", encoding="cp1252", **COLUMNS)
    people().to_parquet(tmp_path / "b.parquet")
    from_parquet = train(tmp_path / "b", data=tmp_path / "b.parquet", **COLUMNS)
    for group in summary["test"]["groups"]:  # named by the file's own headings
        group["name"] = group["name"].lower()
    assert summary["test"] == from_parquet["test"] == run[1]["test"]


def test_several_attributes_combine_and_validation_comes_from_training(tmp_path):
    table = people().assign(Split=["Train"] * 500 + ["test"] * 200, id=range(700))
    flags = {"target": "outcome", "attribute": ["site", "job"], "drop": "id"}
    summary = train(tmp_path, data=written(table, tmp_path / "a.csv"), **flags)
    assert [summary[split]["count"] for split in ("train", "val", "test")] == [400, 100, 200]
    assert summary["attribute_values"][:2] == ["north, clerk", "north, cook"]


def test_predict_repeats_the_runs_preprocessing(tmp_path, run):
    folder, summary = run
    table = people()
    first = predictions(folder, written(table, tmp_path / "a.csv"))
    correct = sum(
        summary[s]["count"] * summary[s]["average_accuracy"] for s in ("train", "val", "test")
    )
    assert (first["prediction"] == table["outcome"]).sum() == round(correct)
    few = table.drop(columns=["outcome", "site"]).iloc[[17, 4], ::-1]
    second = predictions(folder, written(few, tmp_path / "b.csv", sep="\t"))
    assert second["probability_well"].tolist() == first["probability_well"][[17, 4]].tolist()


@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        ({}, {"target": "outcom"}, "unknown target column 'outcom'. Did you mean 'outcome'?"),
        ({}, {"attribute": "outcome"}, "'outcome' is named twice"),
        ({"site": None}, {}, "'site' has no label at all"),
        ({"outcome": "ill"}, {}, "'outcome' has a single class"),
        ({"outcome": [None, *["ill", "well", "ill"] * 233]}, {}, "'outcome' is blank at line 2"),
        ({}, {"attribute": "x0"}, "'x0' looks like an identifier"),
        ({"name": [f"p{i}" for i in range(700)]}, {}, "--drop name"),
        ({"split": "train"}, {}, "has no test rows"),
    ],
)
def test_bad_columns_are_named(tmp_path, capsys, changes, flags, words):
    path = written(people().assign(**changes), tmp_path / "a.csv")
    assert words in refusal(capsys, "train", data=path, output_dir=tmp_path, **COLUMNS | flags)


def test_predict_names_what_does_not_fit_the_run(tmp_path, run, features_file, capsys):
    path = written(people().drop(columns="x3"), tmp_path / "a.csv")
    assert "'x3'" in refusal(capsys, "predict", run_dir=run[0], data=path)
    assert "takes a table" in refusal(capsys, "predict", run_dir=run[0], data=features_file)
    assert "no finished run" in refusal(capsys, "predict", run_dir=tmp_path, data=path)
    assert "replace the data" in refusal(capsys, "predict", run_dir=run[0], data=path, output=path)


def test_the_audit_points_at_lines_and_keeps_labels_as_text(tmp_path):
    table = people().replace({"north": "=1+1", "south": "<b>south</b>"})
    path = written(table, tmp_path / "a.csv")
    assert wgdro("audit", data=path, output_dir=tmp_path, **COLUMNS) == 0
    wrong, wanted = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("wrong_labels", "to_label"))
    assert wrong["probability_wrong"].is_monotonic_decreasing
    assert wrong["given"].str.lstrip("'").tolist() == table["site"][wrong["line"] - 2].tolist()
    assert set(wrong["given"]) == {"'=1+1", "<b>south</b>"}
    assert sorted(wanted["row"]) == np.flatnonzero(table["site"].isna()).tolist()
    figures = json.loads((tmp_path / "audit.json").read_text())
    assert figures["estimated_noise_rate"] == pytest.approx(0.2, abs=0.04)
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;b&gt;south" in page
    assert "<b>south" not in page


@pytest.mark.slow
def test_clean_adult_race_labels_are_left_alone(tmp_path, data_dir):
    adult = pd.read_csv(data_dir / "tabular" / "adult.csv")
    adult["race"] = adult["race"] == adult["race"].mode()[0]
    flags = {"target": "income", "attribute": "race", "drop": "native_country", "steps": 2}
    summary = train(tmp_path, data=written(adult, tmp_path / "adult.csv"), **flags)
    assert (summary["estimated_noise_rate"], summary["identifiable"]) == (None, False)
