"""Stored runs get today's names for their groups, by which a sweep compares them."""

from pathlib import Path

import pytest

from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._summary import read_summary

STORED = Path(__file__).parents[1] / "fixtures" / "bb89119"


@pytest.mark.parametrize("run", ["linear", "several"])
def test_a_stored_run_names_its_groups_as_a_new_one_would(run):
    summary = read_summary(STORED / "runs" / run / "summary.json")
    config = summary["config"]
    names = load_dataset(config | {"data": str(STORED / Path(config["data"]).name)}).group_names
    assert summary["group_names"] == names
    assert names[0].startswith(f"{config['target']}=")
    assert {group["name"] for group in summary["test"]["groups"]} <= set(names)
    assert summary["report"]["worst_group"] in names
