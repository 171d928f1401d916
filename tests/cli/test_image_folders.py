"""--data as a folder with a subfolder for each class."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torchvision.datasets import ImageFolder

from sweeps._names import digest
from tests.synthetic import image_table, refusal, train, wgdro
from wgdro_plugin._errors import InputError
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config


def folder_of(root, *places, n=6):
    rng = np.random.default_rng(0)
    for place in places:
        (root / place).mkdir(parents=True, exist_ok=True)
        for i in range(n):
            pixels = rng.integers(255, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / place / f"{i}.png")
    return root


def loaded(root, **flags):
    return load_dataset(resolve_config({"data": str(root), **flags}))


def frame(root, **flags):
    found = loaded(root, **flags)
    paths = [path.removeprefix(f"{root}/") for path in found.inputs.items]
    return pd.DataFrame({"y": np.array(found.classes)[found.y], "split": found.split}, paths)


@pytest.fixture
def photos(tmp_path):
    """The same images as a table, and in class folders with a metadata.csv."""
    table = pd.read_csv(image_table(tmp_path)).sort_values(["kind", "file"])
    table["label"] = np.array(["cat", "dog"])[table.pop("kind")]
    names = table["label"] + table["file"].str.removeprefix("images")
    for old, new in zip(table["file"], names, strict=True):
        (tmp_path / "photos" / new).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / old).rename(tmp_path / "photos" / new)
    table.assign(file="photos/" + names).to_csv(tmp_path / "photos.csv", index=False)
    metadata = pd.DataFrame({"file_name": names, "light": table["light"]})[::-1]
    metadata.to_csv(tmp_path / "photos" / "metadata.csv", index=False)
    return tmp_path / "photos"


def test_every_command_takes_a_folder(photos, tmp_path, tiny_backbone, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    seen = {"backbone": tiny_backbone, "image_size": 32}
    flags = {"data": "photos", "attribute": "light", **seen}
    as_table = flags | {"data": "photos.csv", "target": "label", "image_column": "file"}
    expected = train(tmp_path / "table", **as_table)["test"]
    assert train(tmp_path / "run", **flags)["test"] == expected
    assert wgdro("embed", **flags, output="f.npz") == 0
    assert train(tmp_path / "embedded", data="f.npz")["test"] == expected
    assert wgdro("audit", **flags) == 0

    assert "--algorithm XRM" in refusal(capsys, "train", data="photos", **seen)
    assert wgdro("label", data="photos", **seen, n=20) == 0
    sheet = pd.read_csv("todo/answers.csv")
    light = pd.read_csv("photos.csv")["light"].to_numpy()
    sheet.assign(answer=light[sheet["row"]]).to_csv("todo/answers.csv", index=False)
    answered = train(tmp_path / "answered", data="photos", **seen, labels="todo/answers.csv")
    assert answered["attribute_values"] == ["blue", "dim"]

    assert wgdro("predict", run_dir="run", data="photos", keep=["label", "light"]) == 0
    found = pd.read_csv("predictions.csv")
    assert found["light"].tolist() == light.tolist()
    assert (found["prediction"] == found["label"]).mean() > 0.9
    found = found.rename(columns={"path": "file_name"})[["file_name", "light", "prediction"]]
    found.to_csv("photos/metadata.csv", index=False)
    assert wgdro("evaluate", **flags) == 0


def test_the_classes_are_torchvisions(tmp_path, caplog):
    root = folder_of(tmp_path / "a", "car", "car/red", "train", "toy_train")
    (root / "bus").symlink_to(folder_of(tmp_path / "elsewhere", "."))
    theirs = ImageFolder(root)
    expected = {path.removeprefix(f"{root}/"): theirs.classes[y] for path, y in theirs.samples}
    folder_of(root, ".", ".ipynb_checkpoints", "car/.cache", "__MACOSX", n=1)
    (root / "empty").mkdir()
    (root / "car" / "again").symlink_to(root)
    (root / "car" / "notes.txt").write_text("hello")
    (root / "car" / "._0.png").write_text("hello")
    assert frame(root)["y"].to_dict() == expected
    for words in ("no folder of a class: 0.png", "without images: empty", "car/._0.png"):
        assert words in caplog.text


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train", "valid": "val", "test": "test"},
        {"Training": "train", "dev": "val", "seg_test": "test"},
        {"train2017": "train", "eval": "val", "test": "test"},
    ],
)
def test_folders_above_the_classes_are_splits(tmp_path, splits):
    found = frame(folder_of(tmp_path, *(f"{top}/{name}" for top in splits for name in "ab")))
    assert len(found) == 36
    for path, row in found.iterrows():
        assert [splits[path.split("/")[0]], path.split("/")[1]] == [row["split"], row["y"]]


def test_test_images_without_classes_are_left_out_and_others_are_drawn(tmp_path):
    found = frame(folder_of(tmp_path, "train/a", "train/b", "test"))
    assert len(found) == 12 and set(found["split"]) == {"train", "val", "test"}


def test_each_split_may_have_metadata_in_place_of_class_folders(tmp_path):
    folder_of(tmp_path, "train", "test")
    table = pd.DataFrame({"file_name": [f"{i}.png" for i in range(6)], "label": [*"ababab"]})
    table.to_csv(tmp_path / "train" / "metadata.csv", index=False)
    table[1:].to_json(tmp_path / "test" / "metadata.jsonl", orient="records", lines=True)
    found = frame(tmp_path)
    assert "".join(found["y"]) == "babab" + "ababab"
    assert (found["split"] == "test").tolist() == [True] * 5 + [False] * 6


def test_folders_named_by_numbers_are_classes(tmp_path):
    assert loaded(folder_of(tmp_path, *(str(i * i + 0.5) for i in range(22)), n=3)).numbers is None


def test_two_levels_of_folders_are_a_class_and_an_attribute(tmp_path):
    folder_of(tmp_path, "art/cat", "art/dog", "photo/cat", "photo/dog")
    found = loaded(tmp_path, target="subfolder", attribute="folder")
    assert (found.classes, found.attribute_values) == (["cat", "dog"], ["art", "photo"])


@pytest.mark.parametrize(
    ("places", "metadata", "words"),
    [
        (["."], "", "no subfolders for two or more classes"),
        (["pets/cat", "pets/dog"], "", "give --data .*pets"),
        (["art/cat", "art/dog", "photo/cat", "photo/dog"], "", "--target subfolder"),
        (["train/a", "train/b", "extra/a"], "", "'extra' lies beside train"),
        (["train/a", "train/b", "test/c"], "", "test/c is a class with no training images"),
        (["a", "b"], "path,light\na/0.png,dim", "--image_column with one of: path, light"),
        (["a", "b"], "file_name,light\n0.png,dim", "line 2: there is no image 0.png"),
        (["a", "b"], "file_name,light\na/0.png,dim\n./a/0.png,lit", "lists a/0.png twice"),
        (["."], "file_name,kind\n0.png,cat", "--target: kind"),
        ([], "file_name,kind\n0.png,cat", "holds no images"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, places, metadata, words):
    if metadata:
        (tmp_path / "metadata.csv").write_text(metadata)
    with pytest.raises(InputError, match=words):
        loaded(folder_of(tmp_path, *places))


def test_a_sweep_names_a_folder_by_its_images_and_metadata(photos):
    before = digest(str(photos))
    (photos / "notes.txt").write_text("hello")
    assert digest(str(photos)) == before
    (photos / "cat" / "000.png").rename(photos / "dog" / "000.png")
    assert digest(str(photos)) != before


@pytest.mark.parametrize("is_loose", [False, True])
def test_embedding_leaves_no_image_out_unasked(tmp_path, tiny_backbone, is_loose):
    root = folder_of(tmp_path / "a", "cat", "dog", *["."] * is_loose)
    flags = {"backbone": tiny_backbone, "image_size": 32, "output": tmp_path / "f.npz"}
    assert wgdro("embed", data=root, **flags) == 0
    stored = np.load(tmp_path / "f.npz")
    assert (len(stored["x"]), "y" in stored) == (12 + 6 * is_loose, not is_loose)


def test_train_and_val_alone_give_test_figures(tmp_path, tiny_backbone):
    root = folder_of(tmp_path / "a", "train/a", "train/b", "val/a", "val/b")
    flags = {"backbone": tiny_backbone, "image_size": 32, "algorithm": "ERM"}
    assert train(tmp_path / "run", data=root, **flags)["test"]["count"] == 12
