"""What a run logs by group, and the oracle that it can select by."""

import json

import numpy as np
import pytest
import torch

from tests.synthetic import refusal, train
from wgdro_plugin.training import _tensorboard
from wgdro_plugin.training._folder import RunFolder

ONE_HEAD = {"weight_decay": 0.1}


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def group_losses(folder, arrays):
    """Of the run's model, on the training rows."""
    model, rows = RunFolder(folder).load_checkpoint()[0].model, arrays["split"] == "train"
    logits = arrays["x"][rows] @ model["classifier.weight"].T
    y, group = arrays["y"][rows], (2 * arrays["y"] + arrays["attribute"])[rows]
    losses = (
        -torch.tensor(logits + model["classifier.bias"])
        .log_softmax(1)
        .numpy()[np.arange(len(y)), y]
    )
    return np.array([losses[group == g].mean() for g in range(4)])


@pytest.mark.parametrize("algorithm", ["ERM", "GroupDRO"])
def test_records_hold_the_losses_and_weights_of_the_groups(tmp_path, features_file, algorithm):
    for steps in (1, 2):
        flags = {"algorithm": algorithm, "steps": steps, **ONE_HEAD}
        summary = train(tmp_path / str(steps), data=features_file, **flags)
    (record,), second = (
        records(tmp_path / "2"),
        group_losses(tmp_path / "1", np.load(features_file)),
    )
    assert len(summary["group_names"]) == 4
    # The first step starts from zero, where every loss is log 2.
    assert record["train_group_losses"] == pytest.approx((np.log(2) + second) / 2, rel=1e-3)
    if algorithm == "ERM":
        assert "group_weights" not in record
    else:
        odds = np.exp(summary["config"]["step_size"] * second)
        assert record["group_weights"] == pytest.approx(odds / odds.sum(), rel=1e-3)


def test_heads_side_by_side_log_what_each_would_alone(tmp_path, features_file):
    train(tmp_path / "all", data=features_file, steps=6)
    train(tmp_path / "one", data=features_file, steps=6, weight_decay=3.0)
    among_all = [r for r in records(tmp_path / "all") if r["weight_decay"] == 3.0]
    for key in ("train_group_losses", "group_weights"):
        alone = [record[key] for record in records(tmp_path / "one")]
        np.testing.assert_allclose([record[key] for record in among_all], alone, rtol=1e-3)


def test_an_oracle_selects_on_true_validation_groups_and_says_so(tmp_path, features_file, capsys):
    flags = {"algorithm": "GroupDRO", "group_noise": "uniform:0.4", "selection": "oracle"}
    summary, arrays = train(tmp_path / "out", data=features_file, **flags), np.load(features_file)
    true_counts = np.bincount((2 * arrays["y"] + arrays["attribute"])[arrays["split"] == "val"])
    assert [group["count"] for group in summary["val"]["groups"]] == true_counts.tolist()
    assert summary["selection"]["score"] == summary["val"]["worst_group_accuracy"]
    assert summary["val"]["groups_are"] == "true" and "an oracle" in capsys.readouterr().out


def test_an_oracle_needs_true_groups(tmp_path, features_file, capsys):
    flags = {"selection": "oracle", "test_groups": "denoised", "output_dir": tmp_path / "out"}
    assert "needs true validation groups" in refusal(capsys, "train", data=features_file, **flags)


def test_tensorboard_shows_each_record_once_even_of_a_finished_run(tmp_path, features_file):
    from tensorboard.backend.event_processing import event_accumulator as events

    for _ in range(2):
        summary = train(tmp_path, data=features_file, steps=6, tensorboard=True, **ONE_HEAD)
        board = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
        shown = board.Scalars(f"group_weights/{summary['group_names'][1]}, weight_decay 0.1")
        logged = [(record["step"], record["group_weights"][1]) for record in records(tmp_path)]
        np.testing.assert_allclose([(event.step, event.value) for event in shown], logged, 1e-6)


def test_tensorboard_is_asked_for_before_training(tmp_path, features_file, capsys, monkeypatch):
    monkeypatch.setattr(_tensorboard, "find_spec", lambda name: None)
    flags = {"data": features_file, "tensorboard": True, "output_dir": tmp_path / "out"}
    assert "[tensorboard]" in refusal(capsys, "train", **flags) and not (tmp_path / "out").exists()
