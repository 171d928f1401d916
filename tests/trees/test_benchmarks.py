import json
import sys

import numpy as np
import pytest

import trees
from benchmarks.regret_trees import colored_mnist, heart, speed, synthetic
from benchmarks.regret_trees.generators import stack
from benchmarks.trees_benchmark import main


def test_heart_reproduces_table_4_2(data_dir, capsys, monkeypatch):
    quick = {name: model for name, model in heart._models(0).items() if "regret tree" in name}
    monkeypatch.setattr(heart, "_models", lambda seed: quick)
    monkeypatch.setitem(sys.modules, "regret_trees.heart", heart)  # its name for the script
    assert main(["heart", "--data_dir", str(data_dir), "--repeats", "1", "--json"]) == 0
    found = next(iter(json.loads(capsys.readouterr().out)["tables"].values()))["regret tree"]
    by_hospital = [found[name] for name in heart.HOSPITALS]
    assert by_hospital == pytest.approx([0.67, 0.76, 0.85, 0.70], abs=0.04)
    assert found["mean"] >= 0.735


def test_a_folder_without_the_data_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "regret_trees.heart", heart)
    assert main(["heart", "--data_dir", str(tmp_path)]) == 2
    assert "processed.cleveland.data" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "least"), [("colour", 0.70), ("drift", 0.72)])
def test_contrast_boosting_passes_a_shortcut_that_plain_boosting_takes(name, least):
    generate, training, test, _ = synthetic.SHORTCUTS[name]
    random = np.random.default_rng(0)
    (X, y, e), held_out = stack(generate, training, 10_000, random), generate(test, 10_000, random)
    model = trees.RegretBoostingClassifier(regret="contrast", regret_weight=100, max_depth=3)
    assert model.fit(X, y, environments=e).score(*held_out) >= least
    assert model.set_params(regret_weight=0).fit(X, y).score(*held_out) < 0.15


def test_the_structural_example_gives_the_cause_three_quarters():
    _, table = next(synthetic.run(repeats=1))
    assert table.loc["sign of the cause", "mean"] == pytest.approx(0.75, abs=0.02)


def test_colored_mnist_misleads_plain_trees(tmp_path):
    random = np.random.default_rng(0)
    images = np.zeros((300, 28, 28), np.uint8)
    images[:, 10:14, 10:14] = random.integers(1, 256, (300, 4, 4))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(bytes(16) + images.tobytes())
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(bytes(8) + bytes(range(10)) * 30)
    (_, channels), _, (_, by_depth) = colored_mnist.run(tmp_path, repeats=1)
    assert channels.loc["plain boosting", "mean"] < 0.3
    assert list(by_depth.index) == [0.1, 0.2, 0.9]
    assert by_depth.loc[0.1, 1] >= 0


@pytest.mark.slow
def test_speed_runs_without_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.setattr(speed, "N_ROWS", 300)
    monkeypatch.setattr(speed, "ROUNDS", 2)
    tables = dict(speed.run(repeats=1))
    assert any("install lightgbm" in title for title in tables)
    assert tables["The first fit in a second process"]["compiled"].item() == 0
