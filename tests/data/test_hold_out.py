"""Domains as groups, and held-out domains as the test."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import refusal, shortcut, train
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

SITES = np.array(["east", "north", "south", "west"])


def sites_file(path, **changes):
    x, y, site = shortcut(800, n_values=4, agreement=0)
    np.savez(path, **{"x": x, "y": y, "attribute": SITES[site]} | changes)
    return path


def load(**given):
    return load_dataset(resolve_config(given | {"data": str(given["data"])}))


def names(split):
    return [group["name"] for group in split["groups"]]


def rare_outcome(n=3000):
    """One row in ten has the outcome, and no value of x makes it the likelier class."""
    rng = np.random.default_rng(0)
    ill = rng.random(n) < 0.1
    x = np.clip(rng.normal(size=n) + 1.2 * ill, None, 1.5)
    return pd.DataFrame({"x": x, "site": rng.choice(SITES, n), "outcome": ill.astype(int)})


def test_a_held_out_site_is_served_in_every_class(tmp_path, capsys):
    rare_outcome().to_csv(data := tmp_path / "a.csv", index=False)
    flags = {"data": data, "target": "outcome", "attribute": "site", "hold_out": "east"}
    test = train(tmp_path / "run", **flags)["test"]
    assert names(test) == ["outcome=0, site=east", "outcome=1, site=east"]
    assert test["worst_group_accuracy"] > 0.6
    assert re.search(r"Worst test group: outcome=., site=east.*Average", capsys.readouterr().out)
    plain = train(tmp_path / "plain", groups="domain", **flags)["test"]
    assert plain["average_accuracy"] == pytest.approx(0.9, abs=0.03)


def test_rows_without_a_domain_never_train_beside_a_held_out_one(tmp_path):
    table = rare_outcome(400)
    table.loc[:49, "site"] = None
    table.to_csv(data := tmp_path / "a.csv", index=False)
    split = load(data=data, target="outcome", attribute="site", hold_out="east").split
    assert ((split == "unused") == table["site"].isna()).all()


def test_held_out_domains_are_the_whole_test_and_plain_accuracy_selects(tmp_path):
    data = sites_file(tmp_path / "a.npz")
    summary = train(
        tmp_path / "run", data=data, hold_out=["North", "east"], groups="domain", steps=4
    )
    assert names(summary["test"]) == ["east", "north"]
    assert names(summary["train"]) == names(summary["val"]) == ["south", "west"]
    assert summary["test"]["count"] == np.isin(np.load(data)["attribute"], SITES[:2]).sum()
    assert summary["selection"]["rule"] == "average"
    assert summary["selection"]["score"] == summary["val"]["average_accuracy"]


def test_groups_domain_keeps_the_stored_splits(tmp_path, features_file):
    summary = train(tmp_path, data=features_file, groups="domain", algorithm="GroupDRO", steps=4)
    assert (names(summary["test"]), summary["test"]["count"]) == (["0", "1"], 400)
    assert summary["selection"]["rule"] == "average"


def test_noise_and_its_estimate_never_name_a_held_out_domain(tmp_path):
    flags = {"hold_out": "east", "group_noise": "uniform:0.3", "steps": 4}
    summary = train(tmp_path / "run", data=sites_file(tmp_path / "a.npz"), **flags)
    seen = [f"y={y}, attribute={site}" for y in (0, 1) for site in SITES[1:]]
    assert names(summary["val"]) == names(summary["group_estimation"]) == seen
    assert summary["actual_noise_rate"] == pytest.approx(0.3, abs=0.06)
    assert summary["group_estimation"]["smallest_group"]["recall"] > 0.9


def test_source_domains_keep_their_validation_rows_and_else_draw_a_fifth(tmp_path):
    site = np.load(sites_file(tmp_path / "a.npz"))["attribute"]
    stored = np.where(site == "west", "test", np.where(np.arange(800) < 400, "val", "train"))
    data = sites_file(tmp_path / "a.npz", split=stored)
    split, other = (load(data=data, hold_out="east", seed=seed).split for seed in (0, 1))
    assert (split[site == "north"] == stored[site == "north"]).all()
    assert ((split == "test") == (site == "east")).all()
    assert (split[site == "west"] == "val").mean() == pytest.approx(0.2, abs=0.01)
    assert (split != other).any()


def test_a_held_out_domain_does_not_shape_a_tables_encoding(tmp_path):
    x, y, site = shortcut(300, n_values=3, agreement=0)
    table = pd.DataFrame({"a": x[:, 0], "y": y, "site": SITES[site]})
    table.loc[::7, "a"] = np.nan
    table.to_csv(tmp_path / "a.csv", index=False)
    table.assign(a=table["a"] + 100 * (site == 0)).to_csv(tmp_path / "b.csv", index=False)
    flags = {"target": "y", "attribute": "site", "hold_out": "east"}
    one, other = (load(data=tmp_path / name, **flags) for name in ("a.csv", "b.csv"))
    assert np.array_equal(one.inputs[site != 0], other.inputs[site != 0])
    summary = train(tmp_path / "run", data=tmp_path / "a.csv", steps=4, **flags)
    assert summary["test"]["groups_are"] == "true"
    assert names(summary["test"]) == ["y=0, site=east", "y=1, site=east"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"hold_out": "nort"}, "Did you mean 'north'"),
        ({"hold_out": list(SITES)}, "Leave one to train on"),
        ({"hold_out": "east", "test_groups": "denoised"}, "only without hold_out"),
    ],
)
def test_refusals(tmp_path, capsys, flags, words):
    data = sites_file(tmp_path / "a.npz")
    assert words in refusal(capsys, "train", data=data, output_dir=tmp_path / "run", **flags)
