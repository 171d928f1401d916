"""embed, train, predict and audit on a user's images and text."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.synthetic import image_table, refusal, train, wgdro
from tests.wilds_folders import save_text_backbone
from wgdro_plugin.backbones._images import ImageBackbone


@pytest.fixture
def flags(tmp_path, tiny_backbone, monkeypatch):
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path / "cache"))
    columns = {"target": "kind", "attribute": "light", "image_column": "file"}
    return {"data": image_table(tmp_path), **columns, "backbone": tiny_backbone, "image_size": 32}


@pytest.fixture
def embedded(monkeypatch):
    """The paths that reach the model."""
    paths, embed = [], ImageBackbone.embed_batch

    def recording(self, batch):
        features = embed(self, batch)
        paths.extend(batch)
        return features

    monkeypatch.setattr(ImageBackbone, "embed_batch", recording)
    return paths


def predictions(tmp_path, run, data):
    assert wgdro("predict", run_dir=tmp_path / run, data=data, output=tmp_path / "p.csv") == 0
    return pd.read_csv(tmp_path / "p.csv")


def test_embedding_first_gives_the_same_run_and_the_same_predictions(tmp_path, flags, monkeypatch):
    for module in ("_runtime", "backbones._base"):  # `predict` embeds in float32, so `embed` must
        monkeypatch.setattr(f"wgdro_plugin.{module}.gains_from_bfloat16", lambda: False)
    direct = train(tmp_path / "direct", **flags)
    assert wgdro("embed", **flags, output=tmp_path / "f.npz") == 0
    assert train(tmp_path / "embedded", data=tmp_path / "f.npz")["test"] == direct["test"]
    expected = predictions(tmp_path, "direct", flags["data"])
    assert (expected["prediction"] == np.arange(60) % 2).mean() > 0.9
    for data in (tmp_path / "images", tmp_path / "f.npz"):
        found = predictions(tmp_path, "embedded", data)
        assert found["probability_1"].tolist() == expected["probability_1"].tolist()


def test_the_cache_goes_by_content_and_model(tmp_path, flags, embedded):
    folder = {
        "data": tmp_path / "images",
        "backbone": flags["backbone"],
        "output": tmp_path / "f.npz",
    }
    assert wgdro("embed", **folder, image_size=32) == 0
    first = np.load(tmp_path / "f.npz")["x"]
    shutil.copy(tmp_path / "images" / "001.png", tmp_path / "images" / "000.png")
    (tmp_path / "images" / "059.png").rename(tmp_path / "images" / "renamed.png")
    assert wgdro("embed", **folder, image_size=32) == 0
    assert np.array_equal(np.load(tmp_path / "f.npz")["x"], first[[1, *range(1, 60)]])
    assert len(embedded) == 60
    assert wgdro("embed", **folder, image_size=48) == 0
    assert len(embedded) == 60 + 59


def test_an_unreadable_image_is_named_and_finished_ones_are_kept(tmp_path, flags, embedded, capsys):
    image = tmp_path / "images" / "050.png"
    whole = image.read_bytes()
    image.write_bytes(whole[:200])
    assert str(image) in refusal(capsys, "embed", **flags, output=tmp_path / "f.npz")
    assert len(embedded) == 32
    image.write_bytes(whole)
    assert wgdro("embed", **flags, output=tmp_path / "f.npz") == 0
    assert len(embedded) == 60


@pytest.mark.parametrize(
    "more",
    [
        {"algorithm": "WGDRO_EM", "mixed_precision": True},
        {"algorithm": "WGDRO_EM", "group_estimator": "em_published", "group_epochs": 1},
        {"algorithm": "WGDRO_FewLabel", "group_estimator": "few_label", "group_epochs": 1},
        *({"algorithm": name} for name in ("ERM", "ARL", "LfF", "W2D", "DFR")),
    ],
    ids=lambda more: "-".join(map(str, more.values())),
)
def test_a_fine_tuned_run_predicts_what_it_scored(tmp_path, flags, more):
    summary = train(tmp_path / "run", **flags, **more, finetune=True, epochs=2, batch_size=8)
    correct = sum(
        summary[s]["count"] * summary[s]["average_accuracy"] for s in ("train", "val", "test")
    )
    found = predictions(tmp_path, "run", tmp_path / "images")
    assert (found["prediction"] == np.arange(60) % 2).sum() == round(correct)


def test_fine_tuning_learns(tmp_path, flags):
    summary = train(tmp_path / "run", **flags, finetune=True, epochs=6, batch_size=8, lr=0.02)
    assert summary["test"]["average_accuracy"] == 1
    assert summary["config"]["sampler"] == "group_balanced"


def test_the_audit_page_holds_its_thumbnails(tmp_path, flags):
    assert wgdro("audit", **flags, output_dir=tmp_path / "audit") == 0
    page = (tmp_path / "audit" / "audit.html").read_text()
    assert page.count('src="data:image/jpeg;base64,') == page.count("src=") == 60 + 20  # classes


@pytest.mark.parametrize(
    ("backbone", "words"), [(None, "such as --backbone"), ("resnot", "timm has no")]
)
def test_a_backbone_must_be_named_rightly(tmp_path, flags, capsys, backbone, words):
    flags = {name: value for name, value in (flags | {"backbone": backbone}).items() if value}
    assert words in refusal(capsys, "train", **flags, output_dir=tmp_path / "run")


def test_a_column_of_text(tmp_path):
    y, place = np.arange(80) % 2, np.array(["north", "south"])[np.arange(80) // 2 % 2]
    words = np.array(["poor", "great"])[y]
    reviews = [f"{'very ' * (i % 5)}{words[i]}, {place[i]}" for i in range(80)]
    path = tmp_path / "reviews.csv"
    pd.DataFrame({"review": reviews, "stars": y, "place": place}).to_csv(path, index=False)
    flags = {"target": "stars", "attribute": "place", "text_column": "review"}
    train(tmp_path / "run", data=path, **flags, backbone=save_text_backbone(tmp_path / "encoder"))
    assert (predictions(tmp_path, "run", path)["prediction"] == y).mean() > 0.95


def table_of(folder, images, backbone):
    """The flags for images whose classes alternate."""
    names = [f"{i}.png" for i in range(len(images))]
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(folder / name)
    pd.DataFrame({"file": names, "y": np.arange(len(names)) % 2}).to_csv(
        folder / "t.csv", index=False
    )
    columns = {"target": "y", "image_column": "file", "algorithm": "ERM"}
    return {"data": folder / "t.csv", **columns, "backbone": backbone, "image_size": 32}


def test_an_object_at_the_edge_of_a_photo_is_seen(tmp_path, tiny_backbone, capsys):
    photos = np.random.default_rng(0).integers(60, size=(80, 36, 64, 3), dtype=np.uint8)
    photos[1::2, 10:26, :10, 0] = 255
    flags = table_of(tmp_path, photos, tiny_backbone)
    assert train(tmp_path / "run", **flags)["test"]["average_accuracy"] == 1
    assert (predictions(tmp_path, "run", flags["data"])["prediction"] == np.arange(80) % 2).all()
    assert train(tmp_path / "center", **flags, crop="center")["test"]["average_accuracy"] < 0.8
    cropped = {"backbone": tiny_backbone, "image_size": 32, "crop": "center"}
    assert wgdro("embed", data=tmp_path, **cropped, output=tmp_path / "f.npz") == 0
    line = refusal(capsys, "predict", run_dir=tmp_path / "run", data=tmp_path / "f.npz")
    assert "with crop 'center', and the run's features with 'whole'" in line


def test_deep_greys_share_the_scale_of_the_training_images(tmp_path, tiny_backbone, capsys):
    scans = np.random.default_rng(0).integers(1000, 2000, size=(60, 16, 16), dtype=np.uint16)
    scans[1::2] += 1500
    flags = table_of(tmp_path, scans, tiny_backbone)
    assert train(tmp_path / "run", **flags)["test"]["average_accuracy"] == 1
    (tmp_path / "new").mkdir()
    shutil.copy(tmp_path / "0.png", tmp_path / "new")
    alone, together = (predictions(tmp_path, "run", d) for d in (tmp_path / "new", flags["data"]))
    assert alone["probability_1"][0] == together["probability_1"][0]
    folder = {"data": tmp_path / "new", "backbone": tiny_backbone, "image_size": 32}
    assert wgdro("embed", **folder, output=tmp_path / "f.npz") == 0
    line = refusal(capsys, "predict", run_dir=tmp_path / "run", data=tmp_path / "f.npz")
    assert "embedded with deep_scale" in line


def test_held_out_images_do_not_set_the_scale(tmp_path, tiny_backbone):
    scans = np.arange(20, dtype=np.uint16).repeat(16).reshape(20, 4, 4) * 100
    flags = table_of(tmp_path, scans, tiny_backbone)
    del flags["algorithm"]
    split = ["val"] * 4 + ["train"] * 12 + ["test"] * 4
    pd.read_csv(flags["data"]).assign(split=split).to_csv(flags["data"], index=False)
    assert wgdro("embed", **flags, output=tmp_path / "f.npz") == 0
    about = json.loads(np.load(tmp_path / "f.npz")["about"].item())
    assert about["preprocessing"]["deep_scale"] == [400, 1500]


def test_a_verdict_at_the_end_of_a_long_text_is_read(tmp_path):
    y = np.arange(40) % 2
    texts = ["very " * (520 + i // 2) + ["poor ", "great "][y[i]] * 30 for i in range(40)]
    pd.DataFrame({"text": texts, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    flags = {"data": tmp_path / "t.csv", "target": "y", "text_column": "text", "algorithm": "ERM"}
    summary = train(tmp_path / "run", **flags, backbone=save_text_backbone(tmp_path / "encoder"))
    assert summary["test"]["average_accuracy"] == 1
    assert (predictions(tmp_path, "run", flags["data"])["prediction"] == y).all()
