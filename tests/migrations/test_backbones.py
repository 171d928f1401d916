"""Runs, features files and caches of images and texts, made by the releases with tiny backbones.

The images are of 8, 12 and 16 bits, floats and stacks. The encoder's own files state CLS pooling
over 16 tokens, which the releases did not read.
"""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import refusal, train, wgdro
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing, TextPreprocessing
from wgdro_plugin.backbones._text import TextBackbone
from wgdro_plugin.migrations._backbones import equivalent_cache_keys


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "backbones", tmp_path / "stored")
    monkeypatch.chdir(tmp_path / "stored")
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setattr("wgdro_plugin.data._options.absolute_path", str)  # the backbone's name
    for module in ("_runtime", "backbones._base"):  # as on the machine that made them
        monkeypatch.setattr(f"wgdro_plugin.{module}.gains_from_bfloat16", lambda: False)


def predicted(run, data):
    assert wgdro("predict", run_dir=run, data=data, output="new.csv") == 0
    return pd.read_csv("new.csv")


@pytest.mark.parametrize(
    ("run", "data"),
    [
        *((run, "data.csv") for run in ("images", "squashed", "c0548c2_images")),
        *((run, "data.csv") for run in ("texts", "tuned_texts")),
        ("images", "images.npz"),
        ("images", "unlabelled.npz"),
        ("texts", "texts.npz"),
    ],
)
def test_a_stored_run_predicts_by_its_own_preprocessing(run, data):
    then, now = pd.read_csv(f"runs/{run}/predictions.csv"), predicted(f"runs/{run}", data)
    assert now["prediction"].tolist() == then["prediction"].tolist()
    if run == "c0548c2_images":  # it has no calibration
        assert now["probability_1"].tolist() == pytest.approx(then["probability_1"], abs=1e-5)


@pytest.mark.parametrize("kind", ["images", "texts"])
def test_a_run_on_a_stored_features_file_embeds_new_data_as_that_file_was(kind):
    train(Path("run"), data=f"{kind}.npz", algorithm="ERM", steps=10)
    expected = predicted("run", f"{kind}.npz")["probability_1"]
    assert expected.std() > 1e-3
    assert predicted("run", "data.csv")["probability_1"].tolist() == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    ("run", "flags"),
    [
        ("images", {"image_column": "file", "backbone": "image_net", "image_size": 32}),
        ("texts", {"text_column": "text", "backbone": "text_net"}),
    ],
)
def test_a_finished_run_stays_and_an_unfinished_one_is_not_continued(run, flags, capsys):
    folder = Path("runs", run)
    flags = flags | {"data": "data.csv", "target": "y", "attribute": "site", "algorithm": "ERM"}
    before = (folder / "checkpoint.pt").read_bytes()
    train(folder, **flags)
    (folder / "summary.json").unlink()
    assert "the reading of" in refusal(capsys, "train", output_dir=folder, **flags)
    assert (folder / "checkpoint.pt").read_bytes() == before


def test_features_that_were_embedded_in_another_way_are_refused(capsys):
    assert "crop" in refusal(capsys, "predict", run_dir="runs/squashed", data="images.npz")
    assert wgdro("embed", data="data.csv", text_column="text", backbone="text_net") == 0
    assert "max_tokens 16" in refusal(capsys, "predict", run_dir="runs/texts", data="features.npz")


@pytest.mark.parametrize(("precision", "n_keys"), [("float32", 1), ("bfloat16", 0)])
def test_features_that_were_computed_in_half_precision_are_not_reused(precision, n_keys):
    Path("text_net/config.json").write_text(f'{{"dtype": "{precision}"}}')
    key = asdict(TextPreprocessing("text_net")) | {"files": [""]}
    assert len(equivalent_cache_keys(key)) == n_keys


def test_the_cache_serves_only_what_was_made_in_the_same_way(monkeypatch):
    def reused(backbone, inputs):
        fresh = backbone.embed_batch(list(inputs.items))
        with monkeypatch.context() as patch:
            patch.setattr(type(backbone), "embed_batch", lambda _, items: np.zeros((len(items), 8)))
            features = backbone.embed(inputs)
        is_reused = features.any(1)
        assert features[is_reused] == pytest.approx(fresh[is_reused], abs=1e-5)
        return is_reused

    monkeypatch.setenv("WGDRO_CACHE_DIR", "cache")
    table = pd.read_csv("data.csv")
    texts, images = Texts(table["text"]), Images(table["file"])
    assert reused(TextBackbone(TextPreprocessing("text_net", long_texts="truncate")), texts).all()
    assert reused(TextBackbone(TextPreprocessing("text_net")), texts).tolist() == [0, 0] + [1] * 30
    assert not reused(backbone_for(texts, {"backbone": "text_net"}), texts).any()
    then = ImagePreprocessing("image_net", 32, "center", deep_scale="per_image", first_page=True)
    assert reused(ImageBackbone(then), images).all()
    assert not reused(ImageBackbone(replace(then, deep_scale=(0.0, 4095.0))), images[:4]).any()
    photos, config = images[np.arange(20, 32)], {"backbone": "image_net", "image_size": 32}
    assert reused(backbone_for(photos, config | {"dataset": "a benchmark"}), photos).all()
    assert reused(backbone_for(photos, config | {"crop": "squash"}), photos).all()
    assert not reused(backbone_for(photos, config), photos).any()
