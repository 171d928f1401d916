"""Prediction reads as training did."""

import json

import numpy as np
import pandas as pd
import pytest

import trees._cli
from tests.synthetic import train, wgdro
from wgdro_plugin._errors import InputError
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data.loaders._load import load_dataset, read_unlabeled
from wgdro_plugin.training._config import resolve_config

N_ROWS = 24


def messy_table(seed, path):
    """A random dialect in which most cells, taken alone, are ambiguous. Returns its flags."""
    rng = np.random.default_rng(seed)
    mark, thousands = rng.permutation([".", ","])
    dates = rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%d/%m/%Y %H:%M"])
    days = [pd.Timestamp(2024, *rng.integers(1, 13, 2)) for _ in range(N_ROWS)]
    y = np.arange(N_ROWS) % 2
    table = pd.DataFrame(
        {
            "big": [f"{1 + 3 * label}{thousands}{rng.integers(1000):03}" for label in y],
            "small": [f"{rng.integers(1, 9)}{mark}{rng.integers(1000):03}" for _ in y],
            "day": [day.strftime(dates) for day in days],
            "doors": rng.choice(["2", "04", "5+", "", "None"], N_ROWS),
            "town": rng.choice(["Zürich", "ZÜRICH", "Bern", "?"], N_ROWS),
            "smokes": rng.choice(["yes", "No", ""], N_ROWS),
            "share": [f"{row}%" for row in range(N_ROWS)],
            "y": y,
            "site": rng.choice(["north", "south"], N_ROWS),
        }
    )
    table.loc[rng.integers(N_ROWS), "big"] = rng.choice(["", "-", "NA"])
    table.loc[::3, "doors"] = "5+"
    flags = {"encoding": str(rng.choice(["utf-8", "cp1252", "utf-16"]))}
    if rng.random() < 0.5:
        flags["decimal"] = str(mark)
    else:
        table.loc[rng.integers(N_ROWS), "small"] = f"0{mark}5"
    if rng.random() < 0.5:
        flags["date_order"] = "dmy" if dates.startswith("%d") else "mdy"
    else:
        table.loc[rng.integers(N_ROWS), "day"] = pd.Timestamp("2024-01-31").strftime(dates)
    if mark == "," and "decimal" not in flags:  # one cell must show that the points are thousands
        table.loc[rng.integers(N_ROWS), "big"] = "1.234,5"
    table.to_csv(path, sep=rng.choice([*",;\t|"]), index=False, encoding=flags["encoding"])
    return flags


def single_rows(path, encoding):
    header, *lines = path.read_text(encoding).splitlines(keepends=True)
    for line in lines:
        path.with_name("row.csv").write_text(header + line, encoding)
        yield path.with_name("row.csv")


def trained_on(path, **flags):
    dataset = load_dataset(
        resolve_config({"data": str(path), "target": "y", "attribute": "site"} | flags)
    )
    stored = json.loads(json.dumps(dataset.preprocessing))

    def reread(new, **flags):
        return read_unlabeled(DataOptions(data=str(new), **flags), stored)[0]

    return dataset.inputs, reread


@pytest.mark.parametrize("seed", range(8))
def test_the_training_file_and_each_row_alone_give_the_inputs_of_training(tmp_path, seed):
    flags = messy_table(seed, path := tmp_path / "t.csv")
    inputs, reread = trained_on(path, drop="share", **flags)
    assert inputs[:, 0].min() >= 1000 > 10 > inputs[:, 1].max()
    np.testing.assert_array_equal(reread(path), inputs)
    alone = [reread(row)[0] for row in single_rows(path, flags["encoding"])]
    np.testing.assert_array_equal(alone, inputs)


@pytest.mark.parametrize("program", ["wgdro", "trees"])
def test_the_commands_predict_the_training_file_and_each_row_alike(tmp_path, program):
    path, model, output = tmp_path / "t.csv", tmp_path / "model", tmp_path / "out.csv"
    flags = messy_table(3, path) | {"target": "y", "drop": "share"}
    if program == "wgdro":
        summary = train(model, data=path, attribute="site", algorithm="ERM", steps=30, **flags)
        right = sum(
            summary[s]["count"] * summary[s]["average_accuracy"] for s in ("train", "val", "test")
        )
    else:
        flags |= {"environment": "site", "regret_weight": 0, "model": "tree", "output": model}
        assert trees._cli.main(["fit", str(path), *(f"--{k}={v}" for k, v in flags.items())]) == 0
        right = N_ROWS  # `big` tells the class

    def predicted(data):
        if program == "wgdro":
            assert wgdro("predict", run_dir=model, data=data, output=output) == 0
        else:
            assert trees._cli.main(["predict", str(model), str(data), f"--output={output}"]) == 0
        return pd.read_csv(output)[["prediction", "probability_1"]].to_numpy()

    whole = predicted(path)
    assert (whole[:, 0] == np.arange(N_ROWS) % 2).sum() == round(right)
    alone = [predicted(row)[0] for row in single_rows(path, flags["encoding"])]
    np.testing.assert_allclose(alone, whole, atol=1e-6)


def test_a_file_that_shows_another_notation_is_read_by_its_own(tmp_path):
    rows = "".join(f"{i},5;{i},25;{i % 2};a\n" for i in range(10))
    (tmp_path / "t.csv").write_text("u;v;y;site\n" + rows)
    reread = trained_on(tmp_path / "t.csv")[1]
    (new := tmp_path / "new.csv").write_text("u,v\n1.234,7\n")
    assert reread(new).tolist() == [[1234, 7]]
    assert reread(new, decimal=".").tolist() == [[1.234, 7]]
    new.write_text("u,v\n1.234,0.5\n")
    assert reread(new).tolist() == [[1.234, 0.5]]


def test_columns_without_a_header_cannot_shift(tmp_path):
    (tmp_path / "t.csv").write_text("".join(f"{i % 2},{i},{i // 5}\n" for i in range(10)))
    flags = {"header": "no", "target": "column_1", "attribute": "column_3"}
    reread = trained_on(tmp_path / "t.csv", **flags)[1]
    (new := tmp_path / "new.csv").write_text(",7,\n")
    assert reread(new).tolist() == [[7]]
    new.write_text("7,1\n")
    with pytest.raises(InputError, match="training had 3"):
        reread(new)
