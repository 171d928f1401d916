"""One person's rows stay in one split and one fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.synthetic import arguments, refusal, train
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups, group_report, rows_to_label
from wgdro_plugin._errors import InputError
from wgdro_plugin.cli import main
from wgdro_plugin.data._units import units_of
from wgdro_plugin.data.loaders._features_file import save_features_file
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

FLAGS = {"target": "outcome", "attribute": "site"}


def visits(n_patients=300, n_visits=4, n_traits=4):
    """The outcome and the site are coin tosses for each patient, whom the traits give away."""
    rng = np.random.default_rng(0)
    patient = np.arange(n_patients).repeat(n_visits)
    traits = rng.normal(size=(n_patients, n_traits))[patient]
    table = pd.DataFrame(traits + 0.01 * rng.normal(size=traits.shape)).add_prefix("x")
    return table.assign(
        patient=[f"P{number}" for number in patient],
        site=rng.choice(["north", "south"], n_patients)[patient],
        outcome=rng.choice(["no", "yes"], n_patients)[patient],
    )


def saved(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    return {"data": str(folder / "t.csv"), **FLAGS}


def load(**given):
    return load_dataset(resolve_config(given))


@pytest.mark.parametrize("model", ["linear", "boosted"])
def test_a_coin_toss_for_each_patient_scores_a_half(tmp_path, capsys, model):
    flags = saved(visits(), tmp_path) | {"model": model}
    said = refusal(capsys, "train", output_dir=tmp_path / "asked", **flags)
    assert "--subject patient" in said
    assert "--as_feature patient" in said
    summary = train(tmp_path / "run", subject="patient", **flags)
    assert summary["test"]["average_accuracy"] == pytest.approx(0.5, abs=0.13)


def test_a_user_may_say_that_the_patients_will_return(tmp_path):
    flags = saved(visits(30, 8).rename(columns={"patient": "code"}), tmp_path)
    summary = train(tmp_path / "run", as_feature="code", **flags)
    assert summary["test"]["average_accuracy"] > 0.95


def test_spellings_are_one_subject_and_blanks_are_each_their_own(tmp_path):
    table = visits(50)
    table.loc[::4, "patient"] = table["patient"].str.lower() + " "
    table.loc[:7, "patient"] = ""
    dataset = load(**saved(table, tmp_path), subject="patient")
    assert len(set(dataset.subjects)) == 8 + 48
    assert pd.Series(dataset.split).groupby(dataset.subjects).nunique().max() == 1
    assert dataset.inputs.shape[1] == 4


def test_a_unit_joins_subjects_who_share_a_copy():
    original, subjects = np.array([0, 1, 2, 1, 4, 5]), np.array([7, 7, 3, 3, 5, 3])
    assert units_of(original, subjects).tolist() == [0, 0, 0, 0, 4, 0]


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_given_split_that_divides_a_subject_is_refused(tmp_path, capsys, command):
    table = visits(25).assign(split=["train"] * 78 + ["test"] * 22, prediction="no")
    flags = saved(table, tmp_path) | {"subject": "patient", "output_dir": tmp_path / "out"}
    said = refusal(capsys, command, **flags)
    assert "patient 'P19' is in train at line 78, and in test at line 80" in said


def test_the_other_commands_ask_and_take_a_subject(tmp_path, capsys):
    flags = saved(visits(40).assign(prediction=["no", "yes"] * 80), tmp_path)
    unlabelled = {"data": flags["data"], "target": "outcome", "n": 20}
    for command, own in {"evaluate": flags, "audit": flags, "label": unlabelled}.items():
        own = own | {"output_dir": tmp_path / command}
        assert "--subject patient" in refusal(capsys, command, **own)
        assert main(arguments(command, subject="patient", **own)) == 0
    asked = pd.read_csv(tmp_path / "label" / "answers.csv")["row"]
    assert (asked // 4).is_unique


def test_a_subject_of_a_held_out_site_trains_nowhere(tmp_path):
    table = visits(100)
    table.loc[:79, "site"] = np.tile(["east", "north", "south", "south"], 20)
    table.loc[80:159, "site"] = np.tile(["north", "south"], 40)
    split = load(**saved(table, tmp_path), subject="patient", hold_out="east").split
    assert ((split == "test") == (table["site"] == "east")).all()
    assert set(split[:80]) == {"test", "unused"}
    assert pd.Series(split).groupby(table["patient"]).nunique().tolist().count(1) == 80


def test_a_table_of_texts_is_asked_about_its_authors(tmp_path):
    table = visits(30).assign(text=[f"note {i}" for i in range(120)])
    flags = saved(table, tmp_path) | {"text_column": "text"}
    with pytest.raises(InputError, match="--subject patient"):
        load(**flags)
    assert load(**flags, drop="patient").subjects is None


def test_a_features_file_keeps_its_subjects(tmp_path):
    dataset, path = load(**saved(visits(40), tmp_path), subject="patient"), str(tmp_path / "f.npz")
    save_features_file(path, dataset.inputs, dataset.inputs, {}, dataset)
    stored = load(data=path)
    assert np.array_equal(stored.subjects, dataset.subjects)
    assert stored.group_names[1] == "outcome=no, site=south"
    np.savez(path, **dict(np.load(path)) | {"subject": np.arange(160) % 40})
    with pytest.raises(InputError, match="have rows in two splits"):
        load(data=path)


def test_a_forest_is_validated_on_other_patients():
    X = visits(200)
    y, site = X.pop("outcome"), X.pop("site")
    model = WeightedGroupDROClassifier(
        "given", estimator=RandomForestClassifier(10), random_state=0
    )
    with pytest.raises(InputError, match=r"subjects=X.pop\('patient'\)"):
        model.fit(X, y, site)
    patient = X.pop("patient")
    assert model.fit(X, y, site).validation_score_ > 0.75
    assert model.fit(X, y, site, subjects=patient).validation_score_ < 0.55


def test_a_pipeline_that_reads_text_is_asked_about_its_patients():
    X = visits(30).assign(text=[f"note {i}" for i in range(120)])
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), RandomForestClassifier(2))
    with pytest.raises(InputError, match=r"subjects=X.pop\('patient'\)"):
        WeightedGroupDROClassifier(estimator=pipeline).fit(X[["text", "patient"]], X["outcome"])


@pytest.mark.filterwarnings("ignore")
def test_the_estimate_of_groups_reads_no_site_off_a_patients_other_rows():
    X = visits(60, 6, n_traits=80)
    y, site, patient = X.pop("outcome"), X.pop("site"), X.pop("patient")
    assert estimate_groups(X, y, site, random_state=0).identifiable
    assert not estimate_groups(X, y, site, subjects=patient, random_state=0).identifiable
    report = group_report(y, y, site, X.assign(patient=patient), subjects=patient)
    assert not report.estimate.identifiable
    assert report.by_group.index[0] == "outcome=no, site=north"


def test_rows_to_label_are_of_different_subjects():
    X = visits(60).drop(columns="site")
    y, patient = X.pop("outcome"), X.pop("patient")
    assert patient[rows_to_label(X, y, n=50, subjects=patient, random_state=0)].is_unique
    with pytest.raises(InputError, match="subjects has shape"):
        rows_to_label(X, y, subjects="patient")
