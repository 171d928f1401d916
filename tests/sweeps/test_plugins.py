"""A plugin's runs follow its code, and are selected as ours are."""

from sweeps._cli import main
from tests.sweeps import helpers
from tests.synthetic import refusal, train

ESTIMATOR = """
@register
class Mine(GroupEstimator):
    def memberships(self, train):
        labels = train.observed.one_hot()
        return (1 - {0}) * labels + {0} / labels.shape[1]
"""
SWEEP = """steps = 4
weight_decay = 0.1
group_noise = "uniform:0.2"
[grid]
group_estimator = ["em", "mine"]
"""


def launched(folder):
    sweep = helpers.write_sweep(folder, SWEEP)
    assert main(["launch", sweep, "--output_dir", str(folder / "out")]) == 0
    return {row["run"]: row for row in helpers.sheet(folder / "out" / "runs.csv")}


def test_an_edited_plugin_is_run_again_and_nothing_else(tmp_path, plugins, no_workers):
    plugins(ESTIMATOR.format(0.0))
    ours, first = launched(tmp_path)
    plugins(ESTIMATOR.format(0.5))
    runs = launched(tmp_path)
    assert ours in runs
    assert first not in runs
    assert len(helpers.summaries(tmp_path / "out")) == 3
    assert [row["selection_rule"] for row in runs.values()] == ["denoised", "denoised"]


def test_a_single_run_of_an_edited_plugin_is_not_called_complete(tmp_path, plugins, capsys):
    flags = {
        "data": helpers.make_features(tmp_path / "f.npz"),
        "group_estimator": "mine",
        "steps": 4,
    }
    plugins(ESTIMATOR.format(0.0))
    train(tmp_path / "run", **flags)
    plugins(ESTIMATOR.format(0.5))
    said = refusal(capsys, "train", output_dir=tmp_path / "run", **flags)
    assert "the plugin Mine has changed" in said
