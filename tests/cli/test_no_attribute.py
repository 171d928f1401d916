"""Data without an attribute column."""

import numpy as np
import pytest

from tests.synthetic import benchmark_arrays, people, refusal, train


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "people.csv"
    people().drop(columns="site").to_csv(path, index=False)
    return {"data": path, "target": "outcome"}


@pytest.mark.parametrize("algorithm", ["ERM", "JTT"])
def test_a_table_trains_and_its_groups_are_called_classes(tmp_path, table, algorithm):
    summary = train(tmp_path, algorithm=algorithm, steps=10, **table)
    assert summary["val"]["groups_are"] == summary["test"]["groups_are"] == "classes"
    assert [group["name"] for group in summary["test"]["groups"]] == ["ill", "well"]
    assert (summary["attribute_values"], summary["actual_noise_rate"]) == ([], None)


def test_a_features_file_needs_no_attribute(tmp_path):
    arrays = benchmark_arrays()
    del arrays["attribute"]
    np.savez(tmp_path / "a.npz", **arrays)
    summary = train(tmp_path / "run", data=tmp_path / "a.npz", algorithm="ERM", steps=10)
    assert summary["test"]["groups_are"] == "classes"


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("train", {}),
        ("train", {"algorithm": "DFR"}),
        ("train", {"algorithm": "ERM", "group_noise": "uniform:0.1"}),
        ("audit", {}),
    ],
)
def test_what_needs_an_attribute_asks_for_one(tmp_path, capsys, table, command, flags):
    assert "--attribute COLUMN" in refusal(capsys, command, output_dir=tmp_path, **table, **flags)
