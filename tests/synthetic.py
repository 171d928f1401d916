"""Small data with a shortcut, and ways to run our commands on it."""

import json

import numpy as np
import pandas as pd
from PIL import Image

from wgdro_plugin.cli import main
from wgdro_plugin.data._observed import GroupSpace, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.groups.label_model._sources import Sources

# A plugin: noise that swaps two attribute values in one class, and the estimator that undoes it.
SWAPS = """
import numpy as np
from wgdro_plugin.extend import GroupEstimator, GroupNoise, Setting, register

@register
class Swap(GroupNoise):
    settings = (Setting("swap_class", int, 1, "the class whose labels are swapped"),)
    def corrupt(self, labels, rng):
        return labels.group ^ (labels.y == self.config["swap_class"])

@register
class Unswap(GroupEstimator):
    settings = (Setting("unswap_class", int, 0, "the class whose labels were swapped"),)
    def memberships(self, train):
        labels = train.observed
        return np.eye(4)[labels.group ^ (labels.y == self.config["unswap_class"])]
"""


def shortcut(n=1500, n_classes=2, n_values=2, *, agreement=0.9, clarity=4.0, seed=0):
    """(x, y, attribute): the attribute mostly follows the class, and is easier to read."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    attribute = np.where(rng.random(n) < agreement, y % n_values, rng.integers(n_values, size=n))
    x = rng.normal(size=(n, n_classes + n_values + 3))
    x[np.arange(n), y] += 2
    x[np.arange(n), n_classes + attribute] += clarity
    return x, y, attribute


def flipped(attribute, rate, seed=1):
    rng, n_values = np.random.default_rng(seed), attribute.max() + 1
    other = (attribute + rng.integers(1, n_values, len(attribute))) % n_values
    return np.where(rng.random(len(attribute)) < rate, other, attribute)


def split_of(x, y, attribute, n_values=None):
    space = GroupSpace(y.max() + 1, n_values or attribute.max() + 1)
    return Split(x, Observed.of(y, attribute, space))


def sources_of(z, y, labels):
    """One source's labels, on training rows that are all distinct."""
    blank, proxy = np.full(len(y), -1), np.zeros((len(y), labels.max() + 1))
    columns = labels[:, None], blank, blank > 0, proxy
    return Sources(z, y, 0 * y, np.arange(len(y)), *columns, y.max() + 1)


def denoised(train, val=None, **settings):
    return denoise(train, val, {"seed": 0, **settings})


def worst_group(predictions, y, attribute):
    return pd.Series(predictions == y).groupby([y, attribute]).mean().min()


def benchmark_arrays(sizes=(900, 300, 400)):
    """The shortcut holds in training alone."""
    parts = [shortcut(n, agreement=0.85 * (i == 0), seed=i) for i, n in enumerate(sizes)]
    x, y, attribute = (np.concatenate(column) for column in zip(*parts, strict=True))
    split = np.repeat(["train", "val", "test"], sizes)
    return {"x": x, "y": y, "attribute": attribute, "split": split}


def evidence_arrays(attribute, kind):
    """A features file's arrays: three votes, or a proxy beside some verified rows."""
    if kind == "votes":
        return {"votes": np.array([flipped(attribute, 0.25, seed) for seed in (1, 2, 3)]).T}
    position, guess = np.arange(len(attribute)), flipped(attribute, 0.25)
    return {
        "proxy": np.where(np.eye(2)[guess], 0.75, 0.25),
        "checked": np.where(position % 10 == 0, attribute, np.nan),
        "known": np.where(position % 50 == 1, attribute, np.nan),
    }


def people(n=700):
    """A table with categories and gaps; a fifth of `site` is wrong and some is blank."""
    x, y, attribute = shortcut(n, agreement=0.7)
    table = pd.DataFrame(x.round(3)).add_prefix("x")
    table["job"] = np.array(["cook", "clerk", "nurse"])[np.arange(n) % 3]
    table["outcome"] = np.array(["ill", "well"])[y]
    table["site"] = np.array(["north", "south"])[flipped(attribute, 0.2)]
    table.loc[::11, "site"] = table.loc[::13, "job"] = None
    table.loc[::17, "x4"] = np.nan
    return table


def image_table(folder, n=60):
    """Red shows the class and blue the attribute."""
    rng = np.random.default_rng(0)
    y, attribute = np.arange(n) % 2, np.arange(n) // 2 % 2
    (folder / "images").mkdir(parents=True)
    for i in range(n):
        pixels = rng.integers(60, size=(24, 32, 3)) + 180 * np.array([y[i], 0, attribute[i]])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"{i:03}.png")
    paths = [f"images/{i:03}.png" for i in range(n)]
    table = pd.DataFrame({"file": paths, "kind": y, "light": np.array(["dim", "blue"])[attribute]})
    table.to_csv(folder / "images.csv", index=False)
    return folder / "images.csv"


def arguments(command, **flags):
    words = [command]
    for name, value in flags.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += [f"--{name}", *map(str, values)]
    return words


def wgdro(command, **flags):
    return main(arguments(command, **flags))


def train(output_dir, **flags):
    assert wgdro("train", output_dir=output_dir, **flags) == 0
    return json.loads((output_dir / "summary.json").read_text())


def refusal(capsys, command, **flags):
    """The one line that a failing command prints."""
    capsys.readouterr()
    assert wgdro(command, **flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def prices(n=2500, seed=7):
    """A numeric target. In the small market `size` counts the other way; `look` shows which."""
    rng = np.random.default_rng(seed)
    is_small = rng.random(n) < 0.15
    size, rooms, look = rng.normal(size=(3, n))
    price = 5000 + 100 * (np.where(is_small, -size, size) + rooms + 0.3 * rng.normal(size=n))
    columns = {"size": size, "rooms": rooms, "look": look + 5 * is_small, "price": price}
    return pd.DataFrame(columns).round(3).assign(market=np.where(is_small, "small", "large"))
