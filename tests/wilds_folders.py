"""Tiny folders in the shape of each WILDS dataset. Each maker returns the dataset's folder.

An image's red shows its class and its blue its attribute, so a small network can learn both.
"""

import csv
import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

TEXT = ("amazon", "civilcomments", "yelp")
IMAGES = ("camelyon17", "celebA", "domainnet", "fmow", "iwildcam", "rxrx1", "waterbirds")


def make_all(root):
    """Returns `root`."""
    for name in (*TEXT, *IMAGES):
        globals()[f"make_{name.lower()}"](root)
    return root


def make_waterbirds(root, n=96):
    folder, (y, place) = _folder(root, "waterbirds", "1.0"), _labels(n, 2, 2)
    names = [f"bird_{label}/{row}.jpg" for row, label in enumerate(y)]
    table = {"img_filename": names, "y": y, "split": _splits(n, [0, 0, 1, 2]), "place": place}
    pd.DataFrame(table).to_csv(folder / "metadata.csv", index=False)
    return _with_images(folder, names, y, place)


def make_celeba(root, n=96):
    """Half of the rows train; every group is in every split from 16 rows on."""
    folder, (blond, male) = _folder(root, "celebA", "1.0"), _labels(n, 2, 2)
    names = [f"{row + 1:06}.jpg" for row in range(n)]
    table = {"image_id": names, "Bald": -1, "Blond_Hair": 2 * blond - 1, "Male": 2 * male - 1}
    pd.DataFrame(table).to_csv(folder / "list_attr_celeba.csv", index=False)
    partition = {"image_id": names, "partition": _splits(n, [0, 0, 1, 2])}
    pd.DataFrame(partition).to_csv(folder / "list_eval_partition.csv", index=False)
    return _with_images(folder, [f"img_align_celeba/{name}" for name in names], blond, male)


def make_camelyon17(root, n=120):
    """Hospital 1 is the validation split and 2 the test split, as in the real one."""
    folder, (tumor, center) = _folder(root, "camelyon17", "1.0"), _labels(n, 2, 5)
    table = pd.DataFrame({"patient": [f"{c:03}" for c in center], "node": 0})
    table = table.assign(x_coord=range(n), y_coord=0, tumor=tumor, slide=center, center=center)
    table.assign(split=_splits(n, [0, 0, 0, 1])).to_csv(folder / "metadata.csv")
    names = [
        f"patches/patient_{p}_node_0/patch_patient_{p}_node_0_x_{x}_y_0.png"
        for x, p in enumerate(table["patient"])
    ]
    return _with_images(folder, names, tumor, center)


def make_iwildcam(root, n=120):
    folder, (y, location) = _folder(root, "iwildcam", "2.0"), _labels(n, 3, 2)
    split = _splits(n, ["train", "train", "val", "test", "id_val", "id_test"])
    location = location + 2 * (split == "val") + 4 * (split == "test")
    names = [f"{row}.jpg" for row in range(n)]
    table = pd.DataFrame({"split": split, "filename": names, "y": y, "location_remapped": location})
    table = table.assign(sequence_remapped=range(n), datetime="2013-06-05 05:44:19.000")
    table.to_csv(folder / "metadata.csv")
    return _with_images(folder, [f"train/{name}" for name in names], y, location)


def make_fmow(root, n=160):
    """With rows that are sequestered or in no split, and times of two precisions."""
    folder, (y, region) = _folder(root, "fmow", "1.1"), _labels(n, 2, 2)
    year = _splits(n, [2002, 2010, 2002, 2002, 2014, 2016, 2016, 2016])
    table = {
        "split": _splits(n, ["train", "train", "val", "test", "val", "test", "seq", "train"]),
        "category": np.array(["airport", "zoo"])[y],
        "country_code": np.array(["FRA", "KEN"])[region],
        "timestamp": [f"{v}-03-01T10:00:00{'.25' * (i % 2)}Z" for i, v in enumerate(year)],
    }
    pd.DataFrame(table).to_csv(folder / "rgb_metadata.csv", index=False)
    (folder / "country_code_mapping.csv").write_text("alpha-3,region\nFRA,Europe\nKEN,Africa\n")
    return _with_images(folder, [f"images/rgb_img_{row}.png" for row in range(n)], y, region)


def make_rxrx1(root, n=120):
    folder, (y, batch) = _folder(root, "rxrx1", "1.0"), _labels(n, 3, 2)
    split = _splits(n, ["train", "train", "train", "val", "test"])
    batch = batch + 2 * (split == "val") + 4 * (split == "test")
    table = pd.DataFrame({"dataset": split, "site": _splits(n, [1, 1, 2, 1, 2]), "sirna_id": y})
    table = table.assign(cell_type="HUVEC", plate=1, well=[f"B{row:02}" for row in range(n)])
    table["experiment"] = [f"HUVEC-{number + 1:02}" for number in batch]
    table.to_csv(folder / "metadata.csv", index=False)
    names = [f"images/{r.experiment}/Plate1/{r.well}_s{r.site}.png" for r in table.itertuples()]
    return _with_images(folder, names, y, batch)


def make_domainnet(root, n=96):
    folder, (y, domain) = _folder(root, "domainnet", "1.0"), _labels(n, 2, 2)
    names = [f"images/{row}.jpg" for row in range(n)]
    table = {
        "image_path": names,
        "domain": np.array(["sketch", "real"])[domain],
        "split": _splits(n, ["train", "train", "test"]),
        "category": np.array(["aircraft_carrier", "airplane"])[y],
        "y": y,
    }
    _quoted(table, folder / "metadata.csv")
    return _with_images(folder, names, y, domain)


def make_civilcomments(root, n=96):
    folder, (toxic, black) = _folder(root, "civilcomments", "1.0"), _labels(n, 2, 2)
    others = "male female LGBTQ christian muslim other_religions white identity_any obscene"
    others += " severe_toxicity threat insult identity_attack sexual_explicit"
    rng = np.random.default_rng(0)
    table = {name: rng.random(n) for name in others.split()}
    table |= {"toxicity": 0.7 * toxic, "black": 1.0 * black, "comment_text": _texts(toxic, black)}
    table["split"] = _splits(n, ["train", "train", "val", "test"])
    pd.DataFrame(table).to_csv(folder / "all_data_with_identities.csv")
    return folder


def make_amazon(root, n=140):
    folder, (y, category) = _folder(root, "amazon", "2.1"), _labels(n, 5, 2)
    table = {
        "reviewerID": [f"user{row // 3}" for row in range(n)],
        "asin": "B0",
        "category": np.array(["Books", "Toys"])[category],
        "reviewYear": 2015,
        "overall": y + 1,
        "reviewText": _texts(y, category),
    }
    return _with_reviews(folder, table, "user", n)


def make_yelp(root, n=140):
    folder, (y, year) = _folder(root, "yelp", "1.0"), _labels(n, 5, 2)
    table = {"user_id": "u", "business_id": "b", "city": "Reno", "state": "NV"}
    table |= {"year": 2010 + year, "stars": y + 1, "text": _texts(y, year)}
    return _with_reviews(folder, table, "time", n)


def save_image_backbone(folder):
    """A tiny untrained timm model, for --backbone."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(model, Path(folder), safe_serialization=True)
    return Path(folder)


def save_text_backbone(folder, kind="bert", layers=1):
    """A tiny untrained encoder that knows the words of the text datasets above."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
    Path(folder).mkdir(parents=True, exist_ok=True)
    (Path(folder) / "vocab.txt").write_text("\n".join(words))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(words), **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return Path(folder)


@contextmanager
def offline(folder):
    """An environment for subprocesses, which fail the test if they try to use the network."""
    log = Path(folder) / "network_attempts.txt"
    guard = Path(__file__).parent / "hosts" / "wilds" / "offline"
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_OFFLINE")}
    path = os.pathsep.join(filter(None, [str(guard), os.environ.get("PYTHONPATH")]))
    yield kept | {"PYTHONPATH": path, "NETWORK_LOG": str(log), "PYTHONDONTWRITEBYTECODE": "1"}
    assert not log.exists(), log.read_text()


_WORDS = ["awful", "poor", "fair", "good", "great", "north", "south", "so", "very", "well"]


def _folder(root, name, version):
    folder = Path(root) / f"{name}_v{version}"
    folder.mkdir(parents=True)
    (folder / f"RELEASE_v{version}.txt").touch()
    return folder


def _labels(n, n_classes, n_attributes):
    """Every pair occurs once in each run of n_classes × n_attributes rows."""
    rows = np.arange(n)
    return rows % n_classes, rows // n_classes % n_attributes


def _splits(n, pattern):
    return np.array(pattern)[np.arange(n) * len(pattern) // n]


def _with_images(folder, names, y, attribute):
    rng = np.random.default_rng(0)
    for name, red, blue in zip(names, y / y.max(), attribute / attribute.max(), strict=True):
        pixels = 160 * np.array([red, rng.random() / 4, blue]) + rng.integers(0, 90, (32, 32, 3))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
    return folder


def _texts(y, attribute):
    rng = np.random.default_rng(0)
    return [
        " ".join([_WORDS[label], _WORDS[5 + value], *rng.choice(_WORDS[7:], rng.integers(4))])
        for label, value in zip(y, attribute, strict=True)
    ]


def _quoted(table, path):
    pd.DataFrame(table).to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC)


def _with_reviews(folder, table, scheme, n):
    _quoted(table, folder / "reviews.csv")
    (folder / "splits").mkdir()
    _quoted({"split": _splits(n, [0, -1, 0, 1, 2, 3, 4])}, folder / "splits" / f"{scheme}.csv")
    return folder
