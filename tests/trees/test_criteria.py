import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.trees import literal
from tests.trees.tables import problems, shifting
from trees import RegretTreeClassifier, RegretTreeRegressor

CRITERIA = ["threshold", "threshold_pooled", "invariance", "strict", "contrast"]
SETTINGS = {
    "regret_weight": st.sampled_from([3.0, 0.3, 100.0]),
    "max_depth": st.just(3),
    "min_samples_leaf": st.sampled_from([1, 3]),
    "min_samples_environment": st.sampled_from([1, 5]),
    "strict_tolerance": st.sampled_from([0.031, 0.0]),
}


@pytest.mark.parametrize("regret", CRITERIA)
@given(problem=problems(), settings=st.fixed_dictionaries(SETTINGS))
def test_exact_and_binned_kernels_grow_the_literal_tree(regret, problem, settings):
    X, y, e, w, is_regression = problem
    settings = settings | {"regret": regret}
    scored, weights = np.unique(e), w
    if regret == "contrast" and not is_regression:
        scored = [k for k in scored if len(set(y[e == k])) > 1]
        weights = literal.balanced(y, e, w)
    expected = literal.grow(X, problem.Y, e, weights, scored, settings)
    for max_bins in (None, 255):
        model = (RegretTreeRegressor if is_regression else RegretTreeClassifier)(**settings)
        tree = model.set_params(max_bins=max_bins).fit(X, y, w, environments=e).tree_
        assert list(zip(tree.feature, tree.n_node_samples, strict=True)) == expected
        reached = np.bincount(model.apply(X), minlength=tree.node_count)
        assert np.array_equal(reached, tree.n_node_samples * (tree.feature < 0))


@given(st.integers(0, 2**32), st.sampled_from([0, 2, 4]), st.sampled_from(CRITERIA), st.booleans())
def test_weight_zero_gives_scikit_learns_tree(seed, n_classes, regret, has_missing):
    random = np.random.default_rng(seed)
    X, w = random.normal(size=(400, 4)), random.uniform(0.5, 2, 400)
    y = random.integers(n_classes, size=400) if n_classes else X[:, 0] + random.normal(size=400)
    X[random.random(X.shape) < 0.1 * has_missing] = np.nan
    ours, theirs = RegretTreeRegressor, DecisionTreeRegressor
    if n_classes:
        ours, theirs = RegretTreeClassifier, DecisionTreeClassifier
    settings = {"max_depth": 3, "min_samples_leaf": 15}  # large leaves leave no ties
    ours = ours(regret=regret, regret_weight=0, **settings)
    ours.fit(X, y, w, environments=np.arange(400) % 3)
    theirs = theirs(**settings).fit(X, y, w)
    for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples"):
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    np.testing.assert_allclose(ours.tree_.value, theirs.tree_.value[:, 0])
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert np.array_equal(ours.apply(X), theirs.apply(X))


def test_a_gap_that_training_never_saw_follows_the_heavier_child():
    X, y = [[0], [1], [2], [3]], [0, 1, 1, 1]
    assert RegretTreeClassifier(regret_weight=0).fit(X, y).predict([[np.nan]]) == [1]
    assert RegretTreeClassifier(regret_weight=0).fit(X, y, [9, 1, 1, 1]).predict([[np.nan]]) == [0]


@pytest.mark.parametrize("max_bins", [None, 255])
def test_a_large_offset_in_the_target_changes_no_cut(max_bins):
    X, _, e = shifting()
    y = np.round(X[:, 0] * 8) + e
    model = RegretTreeRegressor(max_depth=4, max_bins=max_bins)
    plain = model.fit(X, y, environments=e).tree_
    assert np.array_equal(model.fit(X, y + 1e13, environments=e).tree_.threshold, plain.threshold)


@given(st.integers(0, 2**32), st.integers(2, 255))
def test_coarse_bins_limit_the_cuts_and_rows_reach_the_leaves_that_counted_them(seed, max_bins):
    random = np.random.default_rng(seed)
    X = np.where(random.random((700, 1)) < 0.5, 0, random.normal(size=(700, 1)))
    model = RegretTreeRegressor(regret_weight=0, max_bins=max_bins).fit(X, random.normal(size=700))
    assert 0.7 * max_bins <= model.get_n_leaves() <= max_bins
    sizes = model.tree_.n_node_samples
    assert np.array_equal(np.bincount(model.apply(X)), sizes * (model.tree_.feature < 0))


@pytest.mark.parametrize("max_bins", [None, 255])
def test_an_oblique_cut_finds_an_invariant_sum_that_no_feature_shows(max_bins):
    def sample(shifts, seed):
        random = np.random.default_rng(seed)
        e = np.repeat(np.arange(len(shifts)), 500)
        X = random.normal(size=(len(e), 3)) + np.outer(np.array(shifts)[e], [1, -1, 0])
        return X, X[:, 0] + X[:, 1] > 0, e

    (X, y, e), (X_new, y_new, _) = sample([-1, 0, 1], 0), sample([4], 1)
    X[::50, 2] = np.nan
    model = RegretTreeClassifier(max_depth=2, max_bins=max_bins, regret_weight=10)
    assert model.fit(X, y, environments=e).score(X_new, y_new) < 0.7
    assert model.set_params(oblique=True).fit(X, y, environments=e).score(X_new, y_new) > 0.93
    assert model.feature_importances_[:2].min() > 0.3
    sizes = model.tree_.n_node_samples
    assert np.array_equal(np.bincount(model.apply(X)), sizes * (model.tree_.feature < 0))


def test_an_oblique_cut_leaves_out_an_unstable_feature():
    X, y, e = shifting(3000)
    X[:, 2] += 0.8 * (2 * y - 1)
    model = RegretTreeClassifier(regret="contrast", regret_weight=100, max_depth=1, oblique=True)
    assert list(model.fit(X, y, environments=e).feature_importances_) == [0.5, 0, 0.5]
