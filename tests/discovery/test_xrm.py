"""Groups without any label."""

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import benchmark_arrays, refusal, shortcut, train, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups
from wgdro_plugin.discovery import _xrm


@pytest.mark.parametrize(("n_classes", "unit"), [(2, 1), (3, 1), (2, 1e5)])
def test_the_minority_is_found_whatever_the_units(n_classes, unit):
    x, y, attribute = shortcut(1500, n_classes, n_classes, clarity=6)
    x[:, -1] *= unit
    estimate = estimate_groups(x, y, group_estimator="xrm", random_state=0)
    found, truth = estimate.memberships.argmax(1) % 2 == 1, attribute != y
    assert min(found[truth].mean(), truth[found].mean()) > 0.7
    assert estimate.groups[:2] == ((0, "majority"), (0, "minority"))
    assert estimate.noise_rate is None


@pytest.mark.parametrize("case", ["no shortcut", "no signal", "wrong classes", "constant"])
def test_it_says_when_there_is_no_shortcut(case):
    x, y, _ = shortcut(1000, clarity=0)
    x[:, 0] += 4 * (y == 0) * (case == "wrong classes")
    y = y ^ (
        np.random.default_rng(1).random(1000)
        < {"no signal": 0.5, "wrong classes": 0.1}.get(case, 0)
    )
    with pytest.warns(UserWarning, match="found no shortcut"):
        estimate = estimate_groups(
            x * (case != "constant"), y, group_estimator="xrm", random_state=0
        )
    assert (estimate.memberships.argmax(1) == 2 * y).all()


def test_the_classifier_beats_balanced_classes():
    x, y, _ = shortcut(clarity=6)
    x_test, y_test, attribute = shortcut(clarity=6, agreement=0, seed=1)
    models = (WeightedGroupDROClassifier(name, random_state=0, steps=30) for name in ("xrm", "em"))
    ours, plain = (worst_group(m.fit(x, y).predict(x_test), y_test, attribute) for m in models)
    assert ours > plain + 0.2


def test_a_run_reads_no_label_and_shows_its_groups(tmp_path, capsys):
    arrays = benchmark_arrays()
    np.savez(tmp_path / "a.npz", **arrays)
    np.savez(tmp_path / "b.npz", **{k: v for k, v in arrays.items() if k != "attribute"})
    known = train(tmp_path / "a", data=tmp_path / "a.npz", algorithm="XRM", steps=20)
    blind = train(tmp_path / "b", data=tmp_path / "b.npz", group_estimator="xrm", steps=20)
    assert known["val"] == blind["val"]
    assert known["test"]["average_accuracy"] == blind["test"]["average_accuracy"]
    assert (blind["val"]["groups_are"], known["test"]["groups_are"]) == ("found by XRM", "true")
    groups = pd.read_csv(tmp_path / "b" / "groups.csv", index_col="row")["group"]
    assert sorted(set(groups)) == [group["name"] for group in blind["val"]["groups"]]
    assert (
        groups.str.endswith("minority") == (arrays["y"] != arrays["attribute"])[:900]
    ).mean() > 0.9
    assert "y=1, minority" in (tmp_path / "b" / "groups.html").read_text()
    flags = {"data": tmp_path / "a.npz", "output_dir": tmp_path / "c", "selection": "inferred"}
    assert "needs XRM" in refusal(capsys, "train", **flags)


def test_the_descent_is_the_literal_one(monkeypatch):
    monkeypatch.setattr(_xrm, "_STEPS", 20)
    x, y, _ = shortcut(60, 3)
    x, first, rng = (x / 4).astype(np.float32), np.arange(60) < 25, np.random.default_rng(0)
    weights, labels = np.zeros((2, 3, x.shape[1])), y.copy()
    for _ in range(20):
        odds = np.exp(weights @ x.T)
        chances, draws, before = odds / odds.sum(1, keepdims=True), rng.random(60), labels.copy()
        for i, twin in enumerate(1 - first):
            n_alike = ((first == first[i]) & (before == before[i])).sum()
            error = chances[twin, :, i] - np.eye(3)[before[i]]
            weights[twin] -= np.outer(error, x[i]) / (3 * n_alike)
            if draws[i] < (chances[1 - twin, :, i].max() - 1 / 3) * 3 / 2:
                labels[i] = chances[1 - twin, :, i].argmax()
    found = _xrm._descend(x, y, 3, first, np.random.default_rng(0))
    assert (labels != y).any()
    assert found.transpose(1, 2, 0) == pytest.approx(weights, abs=1e-4)
