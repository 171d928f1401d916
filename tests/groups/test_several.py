"""Several attributes, and numeric ones."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import flipped, people, refusal, shortcut, train, wgdro
from wgdro_plugin import estimate_groups
from wgdro_plugin.data.loaders._features_file import save_features_file
from wgdro_plugin.data.loaders._load import load_dataset

X, Y, SITE = shortcut(2000, agreement=0.5)
SHIFT = np.random.default_rng(5).integers(3, size=2000)  # the features do not show it
pytestmark = pytest.mark.filterwarnings("ignore:Noise in")


def likeliest(estimate, position):
    values = np.array([value[position] for _, value in estimate.groups])
    return np.array([estimate.memberships[:, values == v].sum(1) for v in range(3)]).argmax(0)


def test_each_attribute_has_its_own_noise_and_an_unseen_one_keeps_its_labels():
    labels = pd.DataFrame({"site": flipped(SITE, 0.2), "shift": SHIFT})
    estimate = estimate_groups(X, Y, labels, random_state=0)
    assert estimate.by_attribute["site"].noise_rate == pytest.approx(0.2, abs=0.025)
    assert "Noise in 'shift': unknown" in estimate.note
    assert (likeliest(estimate, 0) == SITE).mean() > 0.98
    assert np.array_equal(likeliest(estimate, 1), SHIFT)


@pytest.mark.parametrize("any_is_complete", [True, False])
def test_a_row_that_lacks_one_keeps_the_other(any_is_complete):
    has_site = np.arange(2000) % 5 == 0
    labels = pd.DataFrame({"site": np.where(has_site, SITE, np.nan), "shift": SHIFT})
    labels["shift"] = labels["shift"].where(~has_site | any_is_complete)
    estimate = estimate_groups(X, Y, labels, random_state=0)
    assert np.array_equal(likeliest(estimate, 1)[~has_site], SHIFT[~has_site])
    assert (likeliest(estimate, 0) == SITE).mean() > 0.98


def test_a_table_and_its_features_file_keep_partly_labelled_rows(tmp_path):
    table = people().assign(shift=SHIFT[:700])
    table.loc[table.index % 4 > 0, "site"] = None
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = {"target": "outcome", "attribute": ["site", "shift"], "steps": 2}
    summary = train(tmp_path, data=tmp_path / "a.csv", **flags)
    groups = [group for split in ("train", "val", "test") for group in summary[split]["groups"]]
    count = sum(group["count"] for group in groups if group["name"].endswith(", shift=2"))
    assert count == pytest.approx((table["shift"] == 2).sum(), abs=1)
    assert list(summary["by_attribute"]) == ["site", "shift"]
    dataset, path = load_dataset(summary["config"]), str(tmp_path / "a.npz")
    save_features_file(path, dataset.inputs, dataset.inputs, {}, dataset)
    assert load_dataset({"data": path}).fingerprint() == dataset.fingerprint()


@pytest.fixture
def aged(tmp_path):
    people(200).assign(age=20 + np.arange(200) % 40).to_csv(tmp_path / "a.csv", index=False)
    return {
        "data": tmp_path / "a.csv",
        "target": "outcome",
        "attribute": "age",
        "output_dir": tmp_path,
    }


@pytest.mark.parametrize(
    ("bins", "values"),
    [
        ("age", ["under 30", "30 to under 40", "40 to under 50", "50 and over"]),
        ("Age=45,25,99", ["under 25", "25 to under 45", "45 to under 99"]),
    ],
)
def test_bins_cut_a_numeric_attribute(aged, bins, values):
    assert wgdro("audit", bins=bins, **aged) == 0
    audit = json.loads((aged["output_dir"] / "audit.json").read_text())
    assert audit["attribute_values"] == values


def test_many_numbers_get_a_message_that_names_the_flag(aged, caplog, capsys):
    train(algorithm="ERM", steps=1, test_groups="given", **aged)
    assert "--bins age" in caplog.text
    assert "--bins" in refusal(capsys, "audit", **aged | {"attribute": "x0"})
    assert "no attribute" in refusal(capsys, "audit", bins="x0", **aged)
    assert "age=30,50" in refusal(capsys, "audit", bins="age=old", **aged)
    assert "needs numbers" in refusal(capsys, "audit", bins="job", **aged | {"attribute": "job"})


@pytest.mark.slow
def test_on_adult_clean_labels_stand_and_a_blank_race_leaves_sex(data_dir):
    table = pd.read_csv(data_dir / "tabular" / "adult.csv").sample(10_000, random_state=0)
    y, labels = table["income"], table[["sex", "race"]]
    x = table.drop(columns=["income", "sex", "race", "split"])
    clean = estimate_groups(x, y, labels, random_state=0)
    counts = table.groupby(["income", "sex", "race"]).size()
    masses = {(c, *v): m for (c, v), m in zip(clean.groups, clean.memberships.sum(0), strict=True)}
    assert np.isnan(clean.noise_rate)  # the columns barely show race
    assert np.diag(clean.by_attribute["sex"].transition).min() >= 0.97
    assert min(masses[key] / n for key, n in counts.items() if n >= 20) > 0.75
    blank = np.arange(10_000) % 5 > 0
    gappy = estimate_groups(x, y, labels.assign(race=labels["race"].mask(blank)), random_state=0)
    is_male = gappy.memberships @ [value[0] == "Male" for _, value in gappy.groups] > 0.5
    assert (is_male != (labels["sex"] == "Male"))[blank].mean() <= 0.03
