import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import trees
from tests.trees.models import FIXTURES, each_model, outputs
from tests.trees.tables import shifting


@each_model
def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    X, y, e = shifting(200)
    X = pd.DataFrame(np.where(X > 2, np.nan, X), columns=["a", "b", "ß"])
    model = clone(model).set_params(oblique=True, max_features=np.int64(3), max_depth=2)
    model.fit(X, y + (X["ß"] > 1), environments=pd.Series(np.array(["x", "y", "z"])[e]))
    trees.save(model, tmp_path / "model")
    loaded = trees.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(outputs(loaded, X), outputs(model, X))
    for name, value in vars(model).items():
        assert name == "_trees" or np.array_equal(getattr(loaded, name), value)


@pytest.mark.filterwarnings("ignore:y is .* only at row")
@pytest.mark.parametrize(
    "labels",
    [[True, False], ["é", "b"], np.array(["x", "y"], object), [1.0, 2.0], np.uint8([3, 4])],
    ids=str,
)
def test_labels_keep_their_type(labels, tmp_path):
    days = pd.to_datetime(["2020-01-01", "2021-01-01"])
    model = trees.RegretTreeClassifier().fit([[0], [1]], labels, environments=days)
    trees.save(model, tmp_path / "model.npz")
    loaded = trees.load(tmp_path / "model.npz")
    assert loaded.predict([[0], [1]]).tolist() == list(labels)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert np.array_equal(loaded.environments_, model.environments_)


def rewritten(path, **changes):
    with np.load(FIXTURES / "format_1.npz") as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})
    return path


def test_a_newer_format_is_refused(tmp_path):
    def newer(header):
        text = json.dumps(json.loads(header.tobytes()) | {"format": 2})
        return np.frombuffer(text.encode(), np.uint8)

    with pytest.raises(ValueError, match="has format 2"):
        trees.load(rewritten(tmp_path / "model.npz", header=newer))


@pytest.mark.parametrize(
    "change",
    [
        {"children_right": lambda right: np.where(right > 0, 0, right)},
        {"feature": lambda feature: feature + 99},
        {"threshold": lambda threshold: threshold[:-1]},
        {"value": lambda value: value.astype(object)},  # would need pickle
    ],
    ids=lambda change: next(iter(change)),
)
def test_unsound_arrays_are_refused(change, tmp_path):
    with pytest.raises(ValueError, match="is damaged"):
        trees.load(rewritten(tmp_path / "model.npz", **change))


@pytest.mark.parametrize("length", [0, 3, 500, -10])
def test_a_file_that_is_cut_short_is_refused(length, tmp_path):
    (tmp_path / "model.npz").write_bytes((FIXTURES / "format_1.npz").read_bytes()[:length])
    with pytest.raises(ValueError, match="is damaged"):
        trees.load(tmp_path / "model.npz")


@each_model
def test_a_pickle_of_the_first_release_answers_as_it_did(model):
    folder, name = FIXTURES / "pickles_0.1.0", type(model).__name__
    table = pd.read_csv(folder / "answers.csv")
    stored = pickle.loads((folder / f"{name}.pkl").read_bytes())
    found = outputs(stored, pd.get_dummies(table[["dose", "age", "diet"]]))
    np.testing.assert_allclose(found.reshape(len(table), -1)[:, 0], table[name], rtol=1e-12)
    assert stored.environments_.tolist() == ["north", "south", "west"]
    assert_has_todays_parameters(stored)


def test_saved_boosting_of_the_first_release_answers_as_it_did():
    stored, rows = (
        trees.load(FIXTURES / "format_1_boosting.npz"),
        pd.read_csv(FIXTURES / "format_1_boosting.csv"),
    )
    expected = rows.pop("boosting")
    np.testing.assert_allclose(stored.predict_proba(rows)[:, 1], expected, rtol=1e-6)
    assert stored.n_estimators_ == 3
    assert_has_todays_parameters(stored)


def assert_has_todays_parameters(stored):
    assert repr(stored).startswith(type(stored).__name__)
    assert clone(stored).get_params() == stored.get_params()
    assert not stored.get_params().get("early_stopping")
    assert stored.unstable_features_ is None


def test_kernels_are_kept_in_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", "import trees._engine.tree"], check=True)
    assert list((tmp_path / "kernels").iterdir())
