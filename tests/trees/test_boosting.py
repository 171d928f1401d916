from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, mean_squared_error

import trees
from tests.trees.models import outputs
from tests.trees.tables import problems, shifting
from trees._boosting import best_rounds, split_for_validation
from trees._engine.tree import NODE_FIELDS
from trees._inputs import Sample


def assert_both_growers_agree(model, X, y, w, e):
    """The general grower is itself checked against the literal criteria."""
    fast = model.fit(X, y, w, environments=e)._trees
    with mock.patch("trees._boosting.suits_histograms", return_value=False):
        general = model.fit(X, y, w, environments=e)._trees
    for ours, theirs in zip(fast, general, strict=True):
        for name in NODE_FIELDS:
            found, expected = getattr(ours, name), getattr(theirs, name)
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=name)
    return fast


@given(
    problem=problems(),
    chunk=st.sampled_from([7, 8192]),
    regret_weight=st.sampled_from([3, 0, 100]),
    max_depth=st.sampled_from([3, 1, 12]),
    min_samples_leaf=st.sampled_from([1, 3]),
    min_samples_environment=st.sampled_from([1, 5]),
)
def test_the_histogram_grower_grows_the_general_growers_trees(problem, chunk, **settings):
    X, y, e, w, is_regression = problem
    w = w * np.random.default_rng(0).uniform(1, 1.1, len(w))  # no two children weigh the same
    kind = trees.RegretBoostingRegressor if is_regression else trees.RegretBoostingClassifier
    with mock.patch("trees._engine.boosted.growers.CHUNK", chunk):
        assert_both_growers_agree(kind(3, **settings), X, y, w, e)


@pytest.mark.parametrize("max_bins", [8, 255], ids=["by histograms", "by rows"])
def test_the_growers_agree_on_regret_in_a_table_of_several_chunks_and_blocks(max_bins):
    X, y, e = shifting(20_000, n_environments=5)
    X = np.hstack([X, X[::-1], X[:, :1] * X[:, 1:]])[:, 1:]
    X[::7, 0] = np.nan
    model = trees.RegretBoostingClassifier(4, regret_weight=2, max_depth=5, max_bins=max_bins)
    assert assert_both_growers_agree(model, X, y, None, e)[0].n_leaves > 8


def test_a_huge_outlier_does_not_hide_the_other_rows_in_rounding():
    X, y = np.arange(40.0)[:, None], np.append(np.arange(39) > 20, 1e6)
    model = trees.RegretBoostingRegressor(
        1, regret_weight=0, min_samples_leaf=1, learning_rate=1, l2_regularization=0
    )
    np.testing.assert_allclose(model.fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize("max_bins", [8, 255])
def test_threads_inside_the_kernels_change_nothing(max_bins):
    X, y, e = shifting(30_000)
    X = np.hstack([X, X[::-1], X**2, X[:, :1]])  # the repeated column ties across threads
    model = trees.RegretBoostingClassifier(5, regret_weight=1, max_depth=4, max_bins=max_bins)
    one, three = (outputs(model.set_params(n_jobs=n).fit(X, y, environments=e), X) for n in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("max_bins", [255, None])
def test_early_stopping_ends_a_fit_that_would_overfit(n_classes, max_bins):
    X, _, e = shifting(2400)
    y = X[:, 0] + 2 * np.random.default_rng(1).normal(size=len(X))
    kind, loss = trees.RegretBoostingRegressor, mean_squared_error
    if n_classes:
        y, kind, loss = (
            np.digitize(y, [0, 2][: n_classes - 1]),
            trees.RegretBoostingClassifier,
            log_loss,
        )
    model = kind(150, regret_weight=0.1, learning_rate=0.3, max_bins=max_bins, random_state=0)
    losses = {}
    for stops in (False, True):
        model.set_params(early_stopping=stops).fit(X[:900], y[:900], environments=e[:900])
        losses[stops] = loss(y[900:], outputs(model, X[900:]))
        assert 1 < model.n_estimators_ < 50 if stops else model.n_estimators_ == 150
    assert losses[True] < 0.95 * losses[False]


def test_early_stopping_keeps_the_best_round_and_draws_no_more_than_its_patience():
    held = Sample(np.zeros((1, 1), np.float32), np.zeros(1), np.ones(1), np.zeros(1, int), 0)
    leaf = trees.RegretTreeRegressor(regret_weight=0).fit([[0]], [0]).tree_
    steps = np.diff([0, 5, 3, 4, 2, 2, 6, 1])  # between the successive predictions of 0
    rounds = iter([[replace(leaf, value=np.array([[step]], float))] for step in steps])
    assert len(best_rounds(rounds, held, patience=2)) == 4
    assert len(list(rounds)) == 1


def test_early_stopping_holds_out_a_share_of_each_environment_but_never_a_lone_row():
    e, y = np.repeat([0, 1, 2], [800, 200, 1]), np.append(np.arange(1000) % 2, 2)
    kept, held = split_for_validation(Sample(e[:, None], y, np.ones(1001), e, 3), 0.1, seed=0)
    assert held.class_weights().tolist() == [[40, 40, 0], [10, 10, 0]]
    assert kept.class_weights()[2, 2] == 1
    with pytest.raises(ValueError, match="Raise validation_fraction"):
        trees.RegretBoostingRegressor(regret_weight=0, early_stopping=True).fit([[0], [1]], [0, 1])
