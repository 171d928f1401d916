"""Copies of rows, and features that copy a label."""

import numpy as np
import pandas as pd
import pytest

import trees._cli
from tests.synthetic import benchmark_arrays, people, shortcut
from wgdro_plugin import WeightedGroupDROClassifier
from wgdro_plugin._errors import InputError
from wgdro_plugin.data._units import originals
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.estimator import _base
from wgdro_plugin.tables import TableEncoder, _encoder, warn_of_copied_labels
from wgdro_plugin.training._config import resolve_config


def loaded(table, tmp_path, **flags):
    table.to_csv(tmp_path / "t.csv", index=False)
    given = {"data": str(tmp_path / "t.csv"), "target": "outcome", "attribute": "site"}
    return load_dataset(resolve_config(given | flags))


@pytest.mark.parametrize("given_test", [False, True])
def test_copies_stay_in_one_split(tmp_path, caplog, given_test):
    table = people(200).assign(**{"split": ["train"] * 160 + ["test"] * 40} if given_test else {})
    table = pd.concat([table] * 5).sample(frac=1, random_state=0).assign(id=range(1000))
    split = pd.Series(loaded(table, tmp_path, drop="id").split, table.index)
    assert (split.groupby(level=0).nunique() == 1).all()
    assert split.value_counts(normalize=True).tolist() == pytest.approx([0.64, 0.2, 0.16], abs=0.02)
    assert not caplog.text


def test_the_classifier_validates_on_no_copy_of_a_training_row(monkeypatch):
    seen, fit_model = [], _base.fit_model
    monkeypatch.setattr(_base, "fit_model", lambda *given: seen.extend(given) or fit_model(*given))
    copies = (np.concatenate([array] * 5) for array in shortcut(100))
    WeightedGroupDROClassifier("given", steps=2, weight_decay=0.1).fit(*copies)
    train, _, val, *_ = seen
    assert len(val) == pytest.approx(100, abs=15)
    assert not np.isin(val.features[:, 0], train.features[:, 0]).any()


def test_copies_of_a_text_stay_in_one_split(tmp_path):
    table = pd.concat([people(100).assign(text=[f"note {i}" for i in range(100)])] * 3)
    split = pd.Series(loaded(table, tmp_path, text_column="text").split, table.index)
    assert (split.groupby(level=0).nunique() == 1).all()


@pytest.mark.parametrize("levels", [(2,), (200,), (2, 3, 4), (10, 10, 10), (50, None)])
def test_rows_of_a_few_categories_are_equal_by_nature(levels):
    rng = np.random.default_rng(0)
    first = rng.integers(levels[0], size=2000)
    columns = [first, *(rng.integers(n, size=2000) if n else -first for n in levels[1:])]
    y = (rng.random(2000) < 0.2 + 0.6 * (first % 2)).astype(int)
    assert np.array_equal(originals(pd.DataFrame(np.array(columns).T), y), np.arange(2000))


def test_a_few_copies_leave_a_given_split_as_it_is(tmp_path, caplog):
    table = people(700).assign(split=["train"] * 400 + ["val"] * 100 + ["test"] * 200)
    dataset = loaded(pd.concat([table, table.iloc[[3]].assign(split="test")]), tmp_path)
    assert "line 702 (test) repeats line 5 (train)" in caplog.text
    assert "at most 0.50%" in caplog.text
    assert len(dataset.rows("train")) == 400


def test_many_copies_of_held_out_rows_never_train(tmp_path):
    table = people(100).assign(split=["train"] * 60 + ["val"] * 20 + ["test"] * 20)
    dataset = loaded(pd.concat([table, table.iloc[:10].assign(split="test")]), tmp_path)
    assert dataset.rows("train").tolist() == list(range(10, 60))
    assert len(dataset.rows("test")) == 30
    with pytest.raises(InputError, match="no val row is left"):
        loaded(pd.concat([table, table.iloc[60:80].assign(split="test")]), tmp_path)


def test_a_features_file_is_checked_too(tmp_path, caplog):
    arrays = benchmark_arrays((90, 30, 40))
    for name in ("x", "y", "attribute"):
        arrays[name][-1] = arrays[name][0]
    arrays["x"][:, 2] = 3 - arrays["attribute"]
    np.savez(tmp_path / "f.npz", **arrays)
    load_dataset(resolve_config({"data": str(tmp_path / "f.npz")}))
    assert "row 159 (test) repeats row 0 (train)" in caplog.text
    assert "the feature 2 copies the attribute" in caplog.text


def test_a_column_that_copies_the_target_is_asked_about(tmp_path):
    table = people()
    table["treated"] = table["outcome"].map({"ill": "yes", "well": "no"})
    with pytest.raises(InputError, match=r"'treated' copies the target.*--as_feature treated"):
        loaded(table, tmp_path)
    width = loaded(table, tmp_path, drop="treated").inputs.shape[1]
    assert loaded(table, tmp_path, as_feature="treated").inputs.shape[1] == width + 1


def test_the_trees_refuse_a_copy_of_a_numeric_target(tmp_path, capsys):
    table = people(50)
    table.assign(percent=table["x0"] * 100).to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["--target=x0", "--regret_weight=0", "--model=tree", f"--output={tmp_path}/m.npz"]
    assert trees._cli.main(["fit", str(path), *flags]) != 0
    assert "'percent' copies the target" in capsys.readouterr().err


def test_only_copies_are_named():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1000)
    features = {
        "constant": (np.zeros(1000), False),
        "rare": (np.arange(1000) < 6, False),
        "useful": (np.where(rng.random(1000) < 0.9, y, 0), False),
        "separating": (y + rng.random(1000) / 2, False),
        "recoded": (np.array([7.5, 1, 3])[y], True),
        "one-hot": (y == 1, True),
        "with slips": (np.where(np.arange(1000) < 5, 0, y), True),
    }
    for name, (column, is_copy) in features.items():
        said = []
        warn_of_copied_labels(column[:, None], {"the target": y}, said.append)
        assert len(said) == is_copy, name


def test_the_limit_on_cells_counts_every_row_before_any_is_encoded(tmp_path, monkeypatch):
    monkeypatch.setattr(_encoder, "MAX_MATRIX_CELLS", 700 * 10)
    monkeypatch.setattr(TableEncoder, "transform", pytest.fail)
    with pytest.raises(InputError, match="700 rows of 11 features"):
        loaded(people(), tmp_path)
