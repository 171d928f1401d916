from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trees
from tests.trees.models import outputs
from tests.trees.tables import problems, shifting
from trees._engine.tree import NODE_FIELDS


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
    max_depth=st.sampled_from([3, 1, None]),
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
