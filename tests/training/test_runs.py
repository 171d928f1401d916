"""`wgdro train` on a features file."""

import json

import numpy as np
import pytest
import torch

from tests.synthetic import benchmark_arrays, prices, refusal, train, wgdro
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.algorithms._generalizer import Generalizer
from wgdro_plugin.data import _dataset
from wgdro_plugin.data.loaders._load import load_dataset

PUBLISHED = [
    {"algorithm": "wgdro-em", "group_estimator": "em_published", "group_epochs": 2},
    {"algorithm": "WGDRO_FewLabel", "group_estimator": "few_label", "labeled_fraction": 0.2},
]
ON_A_HEAD = [name for name, kind in ALGORITHMS.items() if not issubclass(kind, Generalizer)]
EVERY_WAY = [*({"algorithm": name} for name in ON_A_HEAD), *PUBLISHED]


def weights(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["model"]


def saved(path, **changes):
    arrays = benchmark_arrays() | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_noise_hurts_group_dro_and_the_em_wins_it_back(tmp_path, features_file, capsys):
    clean = train(tmp_path / "a", data=features_file, algorithm="GroupDRO")
    noisy, ours = (
        train(tmp_path / name, data=features_file, algorithm=name, group_noise="attribute:0.25")
        for name in ("GroupDRO", "WGDRO_EM")
    )
    worst = [run["test"]["worst_group_accuracy"] for run in (clean, noisy, ours)]
    assert worst[1] + 0.1 < worst[2] > worst[0] - 0.04
    assert ours["estimated_noise_rate"] == pytest.approx(ours["actual_noise_rate"], abs=0.03)
    assert (noisy["val"]["groups_are"], ours["val"]["groups_are"]) == (
        "observed",
        "denoised estimate",
    )
    assert f"{worst[2]:.1%}" in capsys.readouterr().out


def test_the_summary_scores_the_best_recorded_model(tmp_path, features_file):
    summary = train(tmp_path, data=features_file, algorithm="GroupDRO")
    records = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    best = max(record["val_selection_score"] for record in records)
    assert summary["selection"]["score"] == summary["val"]["worst_group_accuracy"] == best
    data, model = benchmark_arrays(), weights(tmp_path)
    logits = data["x"] @ model["classifier.weight"].numpy().T + model["classifier.bias"].numpy()
    correct, group = logits.argmax(1) == data["y"], 2 * data["y"] + data["attribute"]
    test, training = data["split"] == "test", data["split"] == "train"
    accuracies = [correct[test & (group == g)].mean() for g in range(4)]
    shares = np.bincount(group[training]) / training.sum()
    assert summary["test"]["worst_group_accuracy"] == pytest.approx(min(accuracies))
    assert summary["test"]["average_accuracy"] == pytest.approx(correct[test].mean())
    assert summary["test"]["train_weighted_accuracy"] == pytest.approx(shares @ accuracies)


@pytest.mark.parametrize("flags", EVERY_WAY, ids=lambda flags: "-".join(map(str, flags.values())))
def test_true_groups_and_test_rows_change_no_weight(tmp_path, features_file, flags, monkeypatch):
    flags = flags | {"group_noise": "uniform:0.2"}
    observe, seen = _dataset.observe, {}
    monkeypatch.setattr(
        _dataset,
        "observe",
        lambda given, split, *more: seen.setdefault(split, observe(given, split, *more)),
    )
    first = train(tmp_path / "first", data=features_file, **flags)
    data, rng = benchmark_arrays(), np.random.default_rng(0)
    test = data["split"] == "test"
    other = saved(
        tmp_path / "other.npz",
        attribute=rng.integers(2, size=len(test)),
        x=np.where(test[:, None], 9 * data["x"][::-1], data["x"]),
        y=np.where(test, 1 - data["y"], data["y"]),
    )
    second = train(tmp_path / "second", data=other, **flags)
    torch.testing.assert_close(
        weights(tmp_path / "first"), weights(tmp_path / "second"), rtol=0, atol=0
    )
    assert (first["selection"], first["val"]) == (second["selection"], second["val"])
    assert first["train"] != second["train"]
    assert first["test"]["average_accuracy"] > 0.6 or flags["algorithm"] in ("LfF", "JTT")


@pytest.mark.parametrize(
    "flags",
    [{}, {"algorithm": "DFR"}, {"algorithm": "GroupDRO", "selection": "oracle"}],
    ids=str,
)
def test_true_classes_change_no_weight(tmp_path, features_file, flags):
    """Other true classes, under another rate of noise, give the very same observed ones."""
    flags = flags | {"group_noise": "attribute:0.1"}
    first = train(tmp_path / "first", data=features_file, class_noise=0.1, **flags)
    dataset, y = load_dataset(first["config"]), benchmark_arrays()["y"]
    for split in ("train", "val"):
        seen, more = (
            dataset.observed(split, first["config"] | {"class_noise": rate}).y
            for rate in (0.1, 0.4)
        )
        y[dataset.rows(split)] ^= seen ^ more
    second = train(
        tmp_path / "second", data=saved(tmp_path / "y.npz", y=y), class_noise=0.4, **flags
    )
    one, other = (torch.load(tmp_path / name / "checkpoint.pt") for name in ("first", "second"))
    torch.testing.assert_close(one["model"], other["model"], rtol=0, atol=0)
    assert one["about"] == other["about"]  # with the calibration
    for key in ("selection", "val", "actual_noise_rate"):
        assert first[key] == second[key]
    assert first["train"]["average_accuracy"] > second["train"]["average_accuracy"] + 0.1
    rates = [run["actual_class_noise_rate"] for run in (first, second)]
    assert [*rates, first["actual_noise_rate"]] == pytest.approx([0.1, 0.4, 0.1], abs=0.04)


def test_class_noise_needs_classes_but_no_attribute(tmp_path, capsys):
    data = saved(tmp_path / "plain.npz", attribute=None)
    summary = train(tmp_path / "run", data=data, algorithm="ERM", class_noise=0.2)
    assert summary["actual_class_noise_rate"] == pytest.approx(0.2, abs=0.04)
    prices(300).to_csv(tmp_path / "prices.csv", index=False)
    table = {"data": tmp_path / "prices.csv", "target": "price", "attribute": "market"}
    line = refusal(capsys, "train", output_dir=tmp_path / "no", class_noise=0.1, **table)
    assert "class_noise needs classes" in line


@pytest.mark.parametrize("algorithm", ["WeightedGroupDRO", "WGDRO_EM"])
def test_a_value_that_only_test_rows_have_changes_no_weight(tmp_path, features_file, algorithm):
    attribute = benchmark_arrays()["attribute"]
    attribute[-50:] = 7
    flags = {"algorithm": algorithm, "group_noise": "variable:0.2"}
    train(tmp_path / "first", data=features_file, **flags)
    summary = train(
        tmp_path / "second", data=saved(tmp_path / "a.npz", attribute=attribute), **flags
    )
    torch.testing.assert_close(weights(tmp_path / "first"), weights(tmp_path / "second"))
    assert len(summary["test"]["groups"]) == 6


def test_supplied_one_hot_memberships_give_group_dro(tmp_path, features_file):
    data = benchmark_arrays()
    np.save(tmp_path / "q.npy", np.eye(4)[2 * data["y"] + data["attribute"]])
    train(tmp_path / "a", data=features_file, algorithm="GroupDRO")
    train(
        tmp_path / "b",
        data=features_file,
        algorithm="WeightedGroupDRO",
        memberships=tmp_path / "q.npy",
    )
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"))


def test_a_folder_belongs_to_one_configuration_and_one_set_of_data(tmp_path, capsys):
    flags = {"data": saved(tmp_path / "a.npz"), "output_dir": tmp_path / "run", "steps": 4}
    assert wgdro("train", **flags) == 0
    before = {path: path.read_bytes() for path in flags["output_dir"].iterdir()}
    assert wgdro("train", **flags | {"data": saved(tmp_path / "moved.npz")}) == 0
    assert "already complete" in capsys.readouterr().out
    assert "seed is 0 there and 1 here" in refusal(capsys, "train", **flags, seed=1)
    saved(flags["data"], x=2 * benchmark_arrays()["x"])
    assert "the data changed" in refusal(capsys, "train", **flags)
    assert before == {path: path.read_bytes() for path in flags["output_dir"].iterdir()}


@pytest.mark.parametrize(
    ("flags", "arrays", "words"),
    [
        ({"algorithm": "WGDRO_ME"}, {}, "Did you mean 'WGDRO_EM'? Choose from: ERM, "),
        ({"group_noise": "uniform:1.0"}, {}, "needs a rate in [0, 1)"),
        ({"labeled_fraction": -0.1}, {}, "must be a number in [0, 1]"),
        ({"epochs": 3}, {}, "epochs applies only with finetune"),
        ({"finetune": True}, {}, "finetune applies only to images"),
        ({"algorithm": "ERM", "noise_model": "instance"}, {}, "applies only to WGDRO_EM"),
        ({"group-noise": "none"}, {}, "Did you mean '--group_noise'?"),
        ({"data": "absent.npz"}, {}, "there is no file"),
        ({}, {"y": np.zeros(5)}, "differ in length"),
        ({}, {"attribute": None}, "the array 'attribute'"),
        ({}, {"x": np.full((1600, 2), np.inf)}, "x[0, 0]"),
        ({}, {"y": np.zeros(1600)}, "'y' has a single class"),
        ({}, {"attribute": np.full(1600, np.nan)}, "'attribute' has no label at all"),
        ({}, {"attribute": np.arange(1600)}, "looks like an identifier"),
        ({}, {"attribute": np.full(1600, None)}, "unsafe to load"),
        ({}, {"split": np.array(["train", "test"] * 800)}, "has no val rows"),
        ({}, {"split": np.array(["train", "holdout"] * 800)}, "Write train, val or test"),
        ({}, {"y": np.arange(1600) % 100, "attribute": np.arange(1600) % 99}, "limit is 4,096"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, capsys, flags, arrays, words):
    flags = {"data": saved(tmp_path / "a.npz", **arrays), "output_dir": tmp_path / "run"} | flags
    assert words in refusal(capsys, "train", **flags)
    assert not flags["output_dir"].exists()


def test_real_waterbirds_features_under_heavy_noise(tmp_path, data_dir):
    summary = train(tmp_path, data=data_dir / "waterbirds_resnet50.npz", group_noise="uniform:0.3")
    assert summary["test"]["worst_group_accuracy"] > 0.82
    assert summary["estimated_noise_rate"] == pytest.approx(0.3, abs=0.02)
