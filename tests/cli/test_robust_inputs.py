"""Wild cells, repeated rows and rare groups, from a user's table to the report."""

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import train, wgdro
from wgdro_plugin.groups._by_group import split_figures

COLUMNS = {"target": "y", "attribute": "site"}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    site = np.where(rng.random(900) < 0.8, y, 1 - y)
    return pd.DataFrame(
        {
            "signal": rng.normal(3 * y),
            "look": rng.normal(5 * site),
            "y": np.array(["no", "yes"])[y],
            "site": np.array(["north", "south"])[site ^ (rng.random(900) < 0.2)],
        }
    )


def trained(table, folder):
    folder.mkdir()
    table.to_csv(folder / "table.csv", index=False)
    return train(folder / "out", data=folder / "table.csv", **COLUMNS)


def test_one_huge_test_cell_drops_no_group(tmp_path, table):
    table["split"] = ["train", "train", "train", "val", "test"] * 180
    clean = trained(table, tmp_path / "clean")["test"]
    table.loc[4, "look"] = 1e40
    wild = trained(table, tmp_path / "wild")["test"]
    assert len(wild["groups"]) == 4
    assert wild["worst_group_accuracy"] == pytest.approx(clean["worst_group_accuracy"], abs=0.06)


def test_repeated_rows_keep_their_noise_and_stay_in_one_drawn_split(tmp_path, table):
    summary = trained(table.loc[table.index.repeat(5)], tmp_path / "run")
    assert summary["estimated_noise_rate"] == pytest.approx(0.2, abs=0.05)
    assert [summary[split]["count"] % 5 for split in ("train", "val", "test")] == [0, 0, 0]


def test_a_group_that_denoising_empties_is_listed_and_is_not_the_worst():
    labeled, denoised = np.eye(3)[[0, 0, 1, 2]], np.eye(3)[[0, 0, 1, 1]]
    correct = np.array([1, 1, 1, 0])
    figures = split_figures(
        correct, np.ones(4), denoised, np.ones(3), "abc", "denoised estimate", labeled
    )
    assert [(g["name"], g["count"]) for g in figures["groups"]] == [("a", 2), ("b", 2), ("c", 0)]
    assert figures["worst_group_accuracy"] == 0.5


def test_an_audit_says_what_became_of_each_value(tmp_path, table, capsys):
    table.loc[:1, "site"] = "east"
    table.to_csv(tmp_path / "table.csv", index=False)
    assert wgdro("audit", data=tmp_path / "table.csv", output_dir=tmp_path / "out", **COLUMNS) == 0
    last = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert last["east"].split()[1:] == ["2", "2.0", "kept", "unchanged"]
    assert last["north"].split()[3:] == ["examined"]
