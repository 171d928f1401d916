"""The methods for unseen domains, through `wgdro train` and `wgdro predict`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from sweeps._plan import plan_runs
from sweeps._sweep_file import read_sweep_file
from tests.domain_data import waves_file
from tests.synthetic import image_table, refusal, split_of, train, wgdro
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.algorithms._generalizer import Generalizer
from wgdro_plugin.groups._estimators import estimate_memberships
from wgdro_plugin.models._small import SmallNetwork

METHODS = [name for name, kind in ALGORITHMS.items() if issubclass(kind, Generalizer)]
ON_WINDOWS = [name for name in METHODS if name != "RISE"]


def weights(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["model"]


def flags_for(name, data):
    flags = {"data": data, "algorithm": name, "hold_out": "b", "epochs": 4, "batch_size": 48}
    return flags | ({"alignreg_transform": "contrast"} if name == "AlignReg" else {})


@pytest.mark.parametrize("name", ["ERM", "DFR", *ON_WINDOWS])
def test_each_learns_a_domain_that_it_never_saw(tmp_path, name):
    flags = flags_for(name, waves_file(tmp_path)) | {"epochs": 6, "batch_size": 32}
    assert train(tmp_path / "run", **flags)["test"]["average_accuracy"] > 0.8


@pytest.mark.parametrize(
    "name",
    [n if n == "DIVERSIFY" else pytest.param(n, marks=pytest.mark.slow) for n in ON_WINDOWS],
)
def test_neither_a_stop_nor_the_test_rows_change_a_weight(tmp_path, monkeypatch, name):
    data = waves_file(tmp_path, 120)
    train(tmp_path / "whole", **flags_for(name, data))
    arrays = dict(np.load(data))
    unseen = arrays["attribute"] == "b"
    arrays["x"][unseen], arrays["y"][unseen] = 9 * arrays["x"][unseen], 2 - arrays["y"][unseen]
    np.savez(data, **arrays)
    with monkeypatch.context() as patch:
        original = SmallNetwork.train_round

        def stopping(self, index):
            if index == 2:
                raise KeyboardInterrupt
            return original(self, index)

        patch.setattr(SmallNetwork, "train_round", stopping)
        assert wgdro("train", output_dir=tmp_path / "cut", **flags_for(name, data)) == 130
    train(tmp_path / "cut", **flags_for(name, data))
    one, other = tmp_path / "whole", tmp_path / "cut"
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    assert (one / "results.jsonl").read_text() == (other / "results.jsonl").read_text()


def test_predictions_on_windows_are_those_that_were_scored(tmp_path, capsys, features_file):
    data = waves_file(tmp_path)
    summary = train(tmp_path / "run", **flags_for("ERM", data) | {"epochs": 1, "lr": 1e-4})
    flags = {"run_dir": tmp_path / "run", "output": tmp_path / "p.csv"}
    assert wgdro("predict", data=data, **flags) == 0
    correct = pd.read_csv(tmp_path / "p.csv")["prediction"] == np.load(data)["y"]
    assert correct[1::4].mean() == summary["test"]["average_accuracy"] < 1
    assert "takes 2 × 16" in refusal(capsys, "predict", data=features_file, **flags)


def test_a_method_takes_denoised_domains(tmp_path):
    flags = flags_for("CORAL", waves_file(tmp_path, 600)) | {"group_noise": "uniform:0.3"}
    found = train(tmp_path / "run", **flags | {"epochs": 1}, group_estimator="em")
    assert (
        min(group["recall"] for group in found["group_estimation"]["groups"]) > 0.9
    )  # the labels' is 0.7


def test_plain_features_get_a_perceptron_and_domains(tmp_path, features_file):
    summary = train(tmp_path, data=features_file, algorithm="MixupGuided", epochs=1)
    assert (summary["config"]["network"], summary["config"]["groups"]) == ("mlp", "domain")
    assert "mixtures" in summary["selection"]["description"]
    assert summary["selection"]["score"] != summary["val"]["average_accuracy"]


def test_periods_are_cut_where_the_series_changes():
    x = np.random.default_rng(0).normal(size=(200, 2, 6))
    x[60:140] += 3
    split = split_of(x, np.arange(200) % 2, np.zeros(200, int))
    found = estimate_memberships("periods", split, {"periods": 3})[0].memberships
    assert found.argmax(1).tolist() == [0] * 60 + [1] * 80 + [2] * 60


def test_latent_domains_follow_the_hidden_one_and_not_the_class():
    y, hidden = np.arange(200) % 2, np.arange(200) // 100
    x = np.random.default_rng(0).normal(size=(200, 6)) + np.c_[y, 4 * hidden].repeat(3, 1)
    split = split_of(x, y, np.zeros(200, int))
    found = estimate_memberships("latent", split, {"latent_domains": 2, "seed": 0})[0].memberships
    assert abs(np.corrcoef(found[:, 0], hidden)[0, 1]) > 0.9


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"algorithm": "WR"}, "gets features"),
        ({"algorithm": "AdaRNN"}, "needs windows"),
        ({"algorithm": "RISE"}, "image files"),
        ({"algorithm": "CORAL", "hold_out": "0"}, "training has 1"),
        ({"algorithm": "DANN", "groups": "class_attribute"}, "compares domains"),
        ({"network": "mlp", "steps": 3}, "only without network"),
    ],
)
def test_refusals_leave_no_folder(tmp_path, capsys, features_file, flags, words):
    folder = tmp_path / "run"
    assert words in refusal(capsys, "train", data=features_file, output_dir=folder, **flags)
    assert not folder.exists()


def save_teacher(folder):
    """A tiny untrained CLIP."""
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz.01"
    tokens = [*letters, *(f"{c}</w>" for c in letters), "<|startoftext|>", "<|endoftext|>"]
    folder.mkdir()
    (folder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    images = transformers.CLIPImageProcessor(size=16, crop_size=16)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.CLIPConfig(
        text_config=sizes | {"vocab_size": len(tokens), "eos_token_id": len(tokens) - 1},
        vision_config=sizes | {"image_size": 16, "patch_size": 8},
        projection_dim=4,
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in METHODS if not ALGORITHMS[n].networks])
def test_each_fine_tunes_a_backbone(tmp_path, tiny_backbone, name):
    flags = {"data": image_table(tmp_path), "target": "kind", "attribute": "light"}
    flags |= {"image_column": "file", "backbone": tiny_backbone, "image_size": 32}
    if name == "RISE":
        flags["rise_teacher"] = save_teacher(tmp_path / "teacher")
    train(tmp_path / "run", **flags, algorithm=name, finetune=True, epochs=2, batch_size=16)
    lines = (tmp_path / "run" / "results.jsonl").read_text().splitlines()
    assert len({json.loads(line)["train_loss"] for line in lines}) > 1


def test_every_method_has_a_preset(features_file):
    planned = set()
    for name in ("dsads", "beijing", "pbmc", "rotated_mnist", "filtered_mnist", "pacs"):
        table = features_file.with_name("table.csv")
        table.touch()
        data = table if name in ("beijing", "pbmc", "pacs") else features_file
        flags = {"data": str(data)} | ({} if data == table else {"network": "conv"})
        planned |= {run.config["algorithm"] for run in plan_runs(read_sweep_file(name, flags))}
    assert planned > set(METHODS)
