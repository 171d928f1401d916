"""A run's summary, report, closing table and sweep give one worst group, with one interval."""

import numpy as np
import pandas as pd
import pytest

from sweeps._report._results import train_result
from tests.synthetic import train
from wgdro_plugin import group_report


@pytest.mark.parametrize(("n_odd", "worst"), [(4, 1.0), (5, 0.0)])
def test_every_output_counts_the_same_groups(tmp_path, capsys, n_odd, worst):
    y = np.arange(300) % 2
    usual = {"x": y + np.linspace(0, 0.1, 300), "outcome": y, "site": "north"}
    odd = {"x": [1.0] * n_odd, "outcome": 0, "site": "south", "split": "test"}
    splits = np.resize(["train", "val", "test"], 300)
    table = pd.concat([pd.DataFrame(usual).assign(split=splits), pd.DataFrame(odd)])
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = {"target": "outcome", "attribute": "site", "algorithm": "ERM", "test_groups": "given"}
    summary = train(tmp_path / "run", data=tmp_path / "a.csv", **flags)
    report, result = summary["report"], train_result(tmp_path / "run")
    name = "worst_group_accuracy"
    assert summary["test"][name] == report[name] == result.figures[name] == worst
    assert result.intervals[name] == tuple(report["worst_group_interval"])
    lines = capsys.readouterr().out.splitlines()
    shown = [line.split()[-1] for line in lines if line.startswith("worst group")]
    assert shown == (["100.0%", "0.0%"] if worst else ["0.0%"])  # the second counts small groups


def test_a_rare_class_is_never_too_small_to_count():
    y = np.arange(100) < 3
    assert group_report(y, np.zeros(100, bool), np.arange(100) % 2).worst_group_accuracy == 0
