"""Runs and sweeps that release 0.1.0 began go on with its defaults."""

import json
import shutil
from pathlib import Path

import pytest

from sweeps._plan import plan_runs
from sweeps._sweep_file import read_sweep_file
from tests.synthetic import train

STORED = Path(__file__).parents[1] / "fixtures" / "format_1"
# As that release gave them, undisturbed.
LAST_LOSS = {"JTT": 0.5540300, "LfF": 0.6156396, "ARL": 0.3732844, "W2D": 0.6016147}


@pytest.mark.parametrize("algorithm", LAST_LOSS)
def test_an_interrupted_baseline_ends_as_in_the_release(tmp_path, algorithm):
    folder = shutil.copytree(STORED / "baselines" / algorithm, tmp_path / "run")
    train(folder, data=STORED / "features.npz", algorithm=algorithm, steps=6, weight_decay=0.3)
    last = json.loads((folder / "results.jsonl").read_text().splitlines()[-1])
    assert last["train_loss"] == pytest.approx(LAST_LOSS[algorithm], rel=1e-4)


def test_the_thesis_recipe_keeps_the_released_run_names():
    sweep = read_sweep_file("waterbirds_resnet18", {"root_dir": "data"})
    now, released = plan_runs(sweep), plan_runs(sweep, as_released=True)
    assert [run.name for run in now] == [run.name for run in released]
    assert all("recipe" not in run.config for run in released)
