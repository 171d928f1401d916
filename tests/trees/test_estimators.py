import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import trees
from tests.trees.models import MODELS, each_model, outputs
from tests.trees.tables import shifting
from trees._forest import resample


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [*MODELS, trees.RegretForestClassifier(2, bootstrap=False, min_samples_leaf=1)],
    ids=str,
)
def test_scikit_learns_checks(model):
    excused = {}
    if getattr(model, "bootstrap", False):
        reason = "as in scikit-learn's forests, a weighted row is drawn once and its repeats apart"
        excused = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(model, expected_failed_checks=excused)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("steps", [(), (SimpleImputer(),)])
@pytest.mark.filterwarnings("error")
def test_environments_reach_the_tree_through_a_pipeline_in_a_grid_search(steps):
    X, y, e = shifting(n_environments=4)
    frame = pd.DataFrame(X, columns=["stable", "shifting", "noise"]).astype("Float64")
    frame.iloc[::7, 0] = pd.NA
    labels, sites = pd.Series(["well", "ill"])[y], pd.Series(list("abcd"))[e]
    tree = trees.RegretTreeClassifier(regret="contrast", max_depth=1)
    grid = {"regrettreeclassifier__regret_weight": [0, 100]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(*steps, tree), grid, cv=LeaveOneGroupOut())
        search.fit(frame, labels, groups=sites, environments=sites)
    best = search.best_estimator_[-1]
    assert (best.regret_weight, best.tree_.feature[0]) == (100, 0)
    assert list(best.environments_) == list("abcd")
    assert set(search.predict(frame)) == {"well", "ill"}


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[5]], ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        {"max_bins": None, "regret": "invariance", "max_features": 4},
        {"max_bins": 64, "regret": "contrast", "max_features": None},
        {"max_bins": 64, "regret": "threshold", "max_features": None, "oblique": True},
    ],
)
def test_results_do_not_depend_on_the_threads(model, settings, monkeypatch):
    for module in ("_engine.threads", "_engine.grower", "_base"):
        monkeypatch.setattr(f"trees.{module}.FEWEST_CELLS", 2000)
    X, y, e = shifting(3000)
    X = np.hstack([X, X[::-1], X[:, :1]])  # the repeated column ties across threads
    X[::11, 1] = np.nan
    model = clone(model).set_params(regret_weight=1, max_depth=4, random_state=0, **settings)
    one, three = (clone(model).set_params(n_jobs=n).fit(X, y, environments=e) for n in (1, 3))
    assert np.array_equal(outputs(one, X), outputs(three, X))
    assert np.array_equal(one.feature_importances_, three.feature_importances_)


@each_model
def test_cross_validation_turns_regret_on_where_it_helps(model):
    X, y, e = shifting(1200, n_environments=4)
    X[:, 1] = X[::-1, 2] + np.array([2, 2, -2, -2])[e] * (2 * y - 1)  # it misleads each fold
    model = clone(model).set_params(regret="contrast", regret_weight="cv", random_state=0)
    model.fit(X, y, environments=e)
    assert list(model.cv_losses_) == [0, 1, 10, 100]
    assert model.cv_losses_[model.regret_weight_] == min(model.cv_losses_.values())
    assert model.regret_weight_ > 0
    fixed = clone(model).set_params(regret_weight=model.regret_weight_).fit(X, y, environments=e)
    assert np.array_equal(outputs(fixed, X), outputs(model, X))


def test_cross_validation_reports_the_brier_score_averaged_over_environments():
    X, y, e = shifting()
    e[:200] = 0
    model = trees.RegretTreeClassifier(max_depth=2, regret_weight=10)
    scores = []
    for held in (e == k for k in range(3)):
        p = model.fit(X[~held], y[~held], environments=e[~held]).predict_proba(X[held])
        scores.append(((p - np.eye(2)[y[held]]) ** 2).sum(axis=1).mean())
    model.set_params(regret_weight="cv").fit(X, y, environments=e)
    assert model.cv_losses_[10] == pytest.approx(np.mean(scores))


def test_a_resample_keeps_each_environments_size():
    e = np.repeat([0, 1, 2], [1800, 195, 5])
    draws = resample(np.bincount(e), np.random.default_rng(1))
    assert np.array_equal(np.bincount(e, draws), np.bincount(e))
    assert np.mean(draws == 0) == pytest.approx(1 / np.e, abs=0.03)


def test_boosting_without_regret_is_scikit_learns_on_squared_error():
    X, _, _ = shifting()
    X, y = X.round(1), X[:, 0] * X[:, 1]
    ours = trees.RegretBoostingRegressor(10, regret_weight=0, l2_regularization=0)
    theirs = HistGradientBoostingRegressor(max_iter=10, max_depth=3)
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_takes_scikit_learns_newton_steps(n_classes):
    random = np.random.default_rng(0)
    X = random.integers(2, size=(500, 1))  # one possible cut, so only the leaves can differ
    y = random.integers(n_classes, size=500) * (random.random(500) > X[:, 0] / 2)
    ours = trees.RegretBoostingClassifier(10, regret_weight=0).fit(X, y)
    theirs = HistGradientBoostingClassifier(max_iter=10, l2_regularization=1.0).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@each_model
@pytest.mark.parametrize("environments", [None, ["only"] * 600])
def test_without_two_environments_the_model_is_ordinary_and_says_so(model, environments):
    X, y, _ = shifting()
    model = clone(model).set_params(random_state=0)
    with pytest.warns(UserWarning, match="two environments or more"):
        asked = outputs(model.fit(X, y, environments=environments), X)
    assert np.array_equal(asked, outputs(model.set_params(regret_weight=0).fit(X, y), X))


def test_cross_validation_on_two_environments_says_that_it_cannot_choose():
    X, y, e = shifting(n_environments=2)
    with pytest.warns(UserWarning, match="needs three environments"):
        assert trees.RegretBoostingClassifier(2).fit(X, y, environments=e).regret_weight_ == 0


@pytest.mark.parametrize("model", MODELS[::2], ids=str)
@pytest.mark.parametrize("regret", ["threshold", "threshold_pooled", "invariance", "contrast"])
def test_an_environment_with_one_class_works(model, regret):
    X, y, e = shifting(1500)
    X, e = X[:, [0, 2]], np.where((y == 1) & (np.arange(1500) < 500), 3, e)
    model = clone(model).set_params(regret=regret, random_state=0)
    model.set_params(regret_weight=100 if regret == "contrast" else 1)
    assert model.fit(X, y, environments=e).score(X, y) > 0.7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"environments": [0, 1]}, r"environments has shape \(2,\), but X has 4 rows"),
        ({"environments": "site"}, "one environment label for each row"),
        ({"environments": ["a", "b", np.nan, "a"]}, "environments is missing .* first at row 2"),
        ({"environments": pd.array([1, None, 2, 2])}, "environments is missing"),
        ({"X": pd.DataFrame({"age": [0, 1, np.inf, np.nan]})}, "infinity.* 'age' at row 2"),
        ({"X": [[0], [1], [2], [-1e300]]}, "too large for float32, in column 0 at row 3"),
        ({"y": ["a", None, "b", "b"]}, "y is missing"),
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight is negative"),
        ({"X": np.ones((4097, 1)), "y": [0] * 4097, "environments": range(4097)}, "limit is 4,096"),
        ({"X": np.ones((6147, 1)), "y": [*range(2049)] * 3}, "2,049 classes"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"X": [[0], [1], [2], [3]], "y": [0, 0, 1, 1], "environments": [0, 1, 0, 1]}
    with pytest.raises(ValueError, match=message):
        trees.RegretTreeClassifier().fit(**arguments | change)


def test_other_columns_at_predict_time_are_named():
    frame = pd.DataFrame({"age": [0, 1], "dose": [1, 0]})
    model = trees.RegretTreeClassifier(regret_weight=0).fit(frame, [0, 1])
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time.*weight.*missing.*dose"):
        model.predict(frame.rename(columns={"dose": "weight"}))


def test_a_second_process_compiles_nothing_and_loads_no_torch():
    script = """
import sys, numba.core.event, numpy, trees
with numba.core.event.install_recorder("numba:compile") as compiled:
    for max_bins in (None, 255):
        model, X = trees.RegretTreeClassifier(max_bins=max_bins), numpy.eye(4)
        model.fit(X, [0, 1, 0, 1], environments=[0, 0, 1, 1]).predict(X)
print(len(compiled.buffer), "torch" in sys.modules)
"""
    for max_bins in (None, 255):
        trees.RegretTreeRegressor(regret_weight=0, max_bins=max_bins).fit([[0]], [0]).predict([[0]])
    root = os.path.dirname(os.path.dirname(trees.__file__))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root) == b"0 False\n"


@pytest.mark.filterwarnings("ignore:a feature's effect differs")
@each_model
@pytest.mark.parametrize("settings", [{}, {"max_features": 2, "oblique": True, "max_depth": 2}])
def test_the_order_of_named_columns_changes_nothing(model, settings):
    X, y, e = shifting(300)
    X = pd.DataFrame(X.round(), columns=["c", "a", "d"]).assign(b=X[:, 0].round())  # b ties with c
    new = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=X.columns)
    found = []
    for order in (list("abcd"), list("cdab"), list("dacb")):
        fit = clone(model).set_params(random_state=0, **settings).fit(X[order], y, environments=e)
        importances = pd.Series(fit.feature_importances_, fit.feature_names_in_).sort_index()
        found.append((outputs(fit, new[order]), importances, fit.unstable_features_))
    for predictions, importances, unstable in found[1:]:
        assert np.array_equal(predictions, found[0][0])
        np.testing.assert_allclose(importances, found[0][1])
        assert unstable == found[0][2]
