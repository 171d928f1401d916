import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import trees
from benchmarks.regret_trees import synthetic
from tests.trees.tables import shifting
from trees._engine.threads import Threads
from trees._inputs import weighed_sample
from trees._instability import find_unstable, interactions


def named(X, y, e, weights=None):
    n_classes = 0 if y.dtype == float else int(y.max()) + 1
    y = y.astype(int) if n_classes else y
    sample, _ = weighed_sample(X.astype(np.float32), y, n_classes, e, weights)
    return find_unstable(sample, Threads())


@pytest.mark.parametrize("name", ["colour", "drift"])
@pytest.mark.parametrize("seed", range(50, 53))
def test_the_default_fit_names_the_shortcuts_and_nothing_else(name, seed):
    assert synthetic._named(name, 2000, seed) == {
        "every shortcut": True,
        "any stable feature": False,
    }


@pytest.mark.parametrize(
    ("model", "cure"),
    [
        (trees.RegretBoostingClassifier(5), "set regret_weight=100, or drop"),
        (trees.RegretForestRegressor(2, regret="strict"), "regret='contrast' and max_depth=3"),
    ],
)
def test_the_warning_names_the_column_and_the_cure_and_the_file_keeps_it(model, cure, tmp_path):
    X, y, e = shifting(900)
    X = pd.DataFrame(X, columns=["stable", "drifting", "noise"])
    with pytest.warns(UserWarning, match=f"more than chance: 'drifting'\\. .*{cure}"):
        model.fit(X, y, environments=e)
    trees.save(model, tmp_path / "model.npz")
    loaded = trees.load(tmp_path / "model.npz")
    assert (loaded.unstable_features_, loaded.cv_losses_) == (["drifting"], model.cv_losses_)


@pytest.mark.filterwarnings("error")
def test_a_fixed_weight_tests_nothing_and_stable_features_raise_no_warning():
    X, y, e = shifting(900)
    model = trees.RegretBoostingClassifier(5)
    assert model.fit(X[:, [0, 2]], y, environments=e).unstable_features_ == []
    assert model.set_params(regret_weight=1).fit(X, y, environments=e).unstable_features_ is None


@pytest.mark.parametrize(
    "shift", ["features", "scales", "base rates", "class shares", "offsets and noise", "weights"]
)
def test_a_shift_that_leaves_the_effects_alone_names_nothing(shift):
    random, e = np.random.default_rng(0), np.arange(8000) % 4
    X, weights = random.normal(size=(8000, 5)), None
    X += np.outer(e - 1.5, [1, -0.7, 0.5, 0, 0]) * (shift in ("features", "offsets and noise"))
    X *= (1 + e[:, None]) / 2 if shift == "scales" else 1
    logits = 2 * np.sin(X[:, 0]) + X[:, 1] + (1.5 * e - 4) * (shift == "base rates")
    y = random.random(8000) < expit(logits)
    if shift == "class shares":
        y = (random.random(8000) * (1 + e)).astype(int)
        X += y[:, None] == np.arange(5)
    elif shift == "offsets and noise":
        y = logits + 5 * e + (1 + e) * random.normal(size=8000)
    elif shift == "weights":
        weights = 1000 * random.exponential(size=8000)
    assert named(X, y, e, weights) == []


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_reversal_that_cancels_in_the_pool_is_named_with_its_twin_but_not_its_relative(n_classes):
    random, e = np.random.default_rng(0), np.arange(40_000) % 4
    X = random.normal(size=(len(e), 4))
    X[:, 2], X[:, 3] = 0.8 * X[:, 1] + 0.6 * X[:, 2], -X[:, 1]
    y = X[:, 0] + (2 * (e % 2) - 1) * X[:, 1] + X[:, 2] + random.normal(size=len(e))
    X[::9, 0] = np.nan
    assert sorted(named(X, np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y, e)) == [
        1,
        3,
    ]


@pytest.mark.filterwarnings("error")
def test_degenerate_tables_name_nothing():
    X, y, e = shifting(60)
    assert named(X, e, e) == named(X, np.zeros(60), e) == named(X, y, np.arange(60)) == []
    assert named(X * 0, y, e) == named(X * np.nan, 1.0 * y, e) == []


@given(st.integers(0, 2**32), st.sampled_from([8, 40, 400]))
def test_the_statistic_is_the_literal_weighted_least_squares(seed, n):
    random = np.random.default_rng(seed)
    codes, e = random.integers(4, size=(n, 2), dtype=np.uint8), random.integers(3, size=n)
    residuals, curvatures = random.normal(size=n), random.uniform(0.1, 1, n)
    design, steps = [], []
    for k, code in set(zip(e, codes[:, 1], strict=True)):
        own, cell = e == k, (e == k) & (codes[:, 1] == code)
        share = curvatures[cell].sum() / curvatures[own].sum()
        noise = max((residuals[cell] ** 2).sum(), share * (residuals[own] ** 2).sum())
        design.append(
            np.append(np.eye(3)[k], np.eye(4)[code]) * curvatures[cell].sum() / noise**0.5
        )
        steps.append(residuals[cell].sum() / noise**0.5)
    solution, _, rank, _ = np.linalg.lstsq(design, steps)
    square, degrees = interactions(codes, np.array([1]), e, residuals, curvatures)
    assert square[0] == pytest.approx(((design @ solution - steps) ** 2).sum(), abs=1e-8)
    assert degrees[0] == len(steps) - rank
