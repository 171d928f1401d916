"""A table cut into windows."""

import numpy as np
import pandas as pd
import pytest

from tests.domain_data import hourly
from tests.synthetic import refusal, train, wgdro
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

FLAGS = {"target": "level", "time_column": "time", "window": 4}


def load(tmp_path, table, **given):
    table.to_csv(tmp_path / "t.csv", index=False)
    return load_dataset(resolve_config({"data": str(tmp_path / "t.csv")} | FLAGS | given))


def counting(n=100):
    return pd.DataFrame({"time": np.arange(n), "level": np.arange(n) + 0.5})


def test_a_window_ends_a_horizon_before_its_target_and_crosses_no_cut(tmp_path):
    table = counting().sample(frac=1, random_state=0)
    found = load(tmp_path, table, horizon=3, split_at=["50", "80"])
    assert (found.inputs[:, 0] == found.numbers[:, None] + [-6, -5, -4, -3]).all()
    for split, (start, stop) in {"train": (0, 50), "val": (50, 80), "test": (80, 100)}.items():
        assert found.numbers[found.rows(split)].tolist() == [*np.arange(start + 6, stop) + 0.5]


def test_gaps_take_the_past_and_later_rows_change_no_training_window(tmp_path):
    table = counting().assign(wind=lambda t: t["level"].where(t["time"] > 1))
    table.loc[[10, 69], "level"] = np.nan
    found = load(tmp_path, table)
    assert 10.5 not in found.numbers
    assert found.inputs[found.numbers == 12.5][0, 0].tolist() == [8.5, 9.5, 9.5, 11.5]
    table.loc[70:, ["level", "wind"]] *= 7
    other, rows = load(tmp_path, table), found.rows("train")
    assert np.array_equal(found.inputs[rows], other.inputs[rows])


def test_windows_stay_in_one_series_and_stop_at_a_long_pause(tmp_path):
    north = counting().drop(range(20, 30)).assign(site="north")
    table = pd.concat([north, counting().assign(site="south", level=lambda t: t["level"] + 500)])
    found = load(tmp_path, table, attribute="site")
    assert (np.diff(np.c_[found.inputs[:, 0], found.numbers]) == 1).all()
    assert ((found.numbers > 500) == found.attribute).all()
    found = load(tmp_path, table, attribute="site", hold_out="south")
    assert ((found.numbers > 500) == (found.split == "test")).all()
    assert found.numbers[found.rows("test")].min() > 580


def test_the_stride_thins_training_alone(tmp_path):
    whole, thin = (load(tmp_path, counting(), stride=stride) for stride in (1, 3))
    assert thin.numbers[thin.rows("train")].tolist() == [*whole.numbers[whole.rows("train")][::3]]
    assert len(thin.rows("test")) == len(whole.rows("test"))


def test_a_date_and_its_parts_give_the_same_windows(tmp_path):
    table, cuts = hourly(), {"split_at": ["2020-01-10", "2020-01-13 12:00"]}
    parts = {part: getattr(table["time"].dt, part) for part in ("year", "month", "day", "hour")}
    one = load(tmp_path, table, **cuts)
    other = load(tmp_path, table.drop(columns="time").assign(**parts), time_column=[*parts], **cuts)
    assert one.fingerprint() == other.fingerprint()
    assert [len(one.rows(split)) for split in ("train", "val")] == [9 * 24 - 4, 84 - 4]


def test_a_gru_forecasts_in_the_targets_units_and_past_the_last_row(tmp_path):
    table = hourly()
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = {"data": tmp_path / "t.csv", "algorithm": "AdaRNN", "epochs": 8, "batch_size": 32}
    summary = train(tmp_path / "run", **flags, **FLAGS)
    output = tmp_path / "p.csv"
    assert wgdro("predict", run_dir=tmp_path / "run", data=tmp_path / "t.csv", output=output) == 0
    found = pd.read_csv(output)
    assert found["after_line"].tolist() == list(range(5, 402))
    n = summary["test"]["count"]
    errors = found["prediction"].to_numpy()[-n - 1 : -1] - table["level"].to_numpy()[-n:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(summary["test"]["average_error"], rel=1e-3)
    assert summary["test"]["average_error"] < 0.4 * table["level"].std()


@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        ({"time": np.arange(100) // 2}, {}, "lines 2 and 3 have the same time"),
        ({"time": [*range(99), None]}, {}, "no time at line 101"),
        ({"time": ["early", "late"] * 50}, {}, "no time at line 2"),
        ({"split": ["train", "val", "test", "train"] * 25}, {}, "would see the future"),
        ({}, {"window": 20}, "Shorten --window"),
        ({}, {"split_at": ["80", "50"]}, "two times"),
        ({}, {"split_at": ["May", "June"]}, "Write a number"),
    ],
)
def test_refusals(tmp_path, capsys, changes, flags, words):
    counting().assign(**changes).to_csv(tmp_path / "t.csv", index=False)
    flags = {"data": tmp_path / "t.csv", "algorithm": "ERM", "output_dir": tmp_path} | FLAGS | flags
    assert words in refusal(capsys, "train", **flags)


def test_a_row_number_is_no_input_of_a_forecast(tmp_path, caplog):
    plain, numbered = (load(tmp_path, t) for t in (counting(), counting().reset_index(names="No")))
    assert np.array_equal(plain.inputs, numbered.inputs)
    assert "'No' looks like an identifier" in caplog.text
