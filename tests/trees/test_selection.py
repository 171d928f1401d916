import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import trees
from tests.trees.tables import shifting
from trees._inputs import Sample
from trees._selection import choose_weight, weighted_auc

pytestmark = pytest.mark.filterwarnings("ignore:a feature's effect differs")


def choose(before, after, aim="cv", n=400, jitter=0.0):
    """Weight 0 and the others have these squared errors in each environment."""
    e, fits = np.repeat(np.arange(len(before)), n), []
    sample = Sample(e[:, None], np.zeros(len(e)), np.ones(len(e)), e, 0)

    def predict(training, weight, X):
        assert not set(training.X[:, 0]) & set(X[:, 0])
        fits.append(weight)
        losses = np.array(after if weight else before)[X[:, 0]]
        return np.sqrt(losses * (1 + bool(weight) * jitter * np.resize([1, -1], len(X))))[:, None]

    return *choose_weight(sample, predict, aim=aim, is_strict=False, drops_early=True), len(fits)


@pytest.mark.parametrize(
    ("after", "settings", "for_the_mean", "for_the_worst"),
    [
        ([1.8, 0.9, 0.91, 0.89], {}, 1, 1),
        ([1.97, 0.985, 0.985, 0.985], {}, 0, 0),
        ([1.8, 0.9, 0.91, 0.89], {"n": 10, "jitter": 0.9}, 0, 0),
        ([1.0, 1.1, 1.1, 1.1], {}, 0, 1),
        ([1.0, 2.1, 0.1, 0.1], {}, 0, 0),
    ],
    ids=["steady", "slight", "within the noise", "in the worst alone", "with a new worst"],
)
def test_which_gains_count_as_evidence(after, settings, for_the_mean, for_the_worst):
    assert choose([2, 1, 1, 1], after, **settings)[0] == for_the_mean
    assert choose([2, 1, 1, 1], after, "cv_worst", **settings)[0] == for_the_worst


def test_a_hopeless_weight_is_dropped_after_the_hardest_environment():
    weight, losses, n_fits = choose([1, 1, 2, 1], [0.9, 0.9, 2.1, 0.9])
    assert (weight, n_fits) == (0, 4 + 3)
    assert losses == pytest.approx({0: 1.25, 1: np.inf, 10: np.inf, 100: np.inf})


def test_many_environments_are_held_out_in_eight_groups():
    weight, losses, n_fits = choose(np.arange(1, 21), np.arange(1, 21) / 2, n=5)
    assert (weight, n_fits) == (1, 4 * 8)
    assert losses[1] == pytest.approx(10.5 / 2)


@pytest.mark.parametrize(("signal", "expected"), [(0.05, 0), (0.15, 1)])
@pytest.mark.parametrize("aim", ["cv", "cv_worst"])
def test_a_better_base_rate_without_a_better_ranking_is_no_evidence(signal, expected, aim):
    random = np.random.default_rng(0)
    y, e = random.integers(2, size=4000), np.arange(4000) % 4
    X = np.column_stack([y - 0.5, random.uniform(-0.1, 0.1, 4000)])

    def predict(_training, weight, X):
        p = X @ [signal, 1] + 0.5 if weight else X @ [0.06, 1] + 0.8
        return np.column_stack([1 - p, p])

    sample = Sample(X, y, np.ones(4000), e, 2)
    weight, losses = choose_weight(sample, predict, aim=aim, is_strict=False, drops_early=True)
    assert losses[1] < 0.8 * losses[0]
    assert weight == expected


@given(st.integers(0, 2**32))
def test_the_auc_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    y, scores, w = np.arange(30) < 9, random.integers(6, size=30), random.random(30)
    assert weighted_auc(y, scores, w) == pytest.approx(roc_auc_score(y, scores, sample_weight=w))


def test_boosting_leaves_weight_zero_for_one_reversed_environment_only_if_aimed_at_the_worst():
    X, y, e = shifting(2000, n_environments=4)
    X[:, 1] = X[::-1, 2] + np.array([3, 2, 1, -1])[e] * (2 * y - 1)
    model = trees.RegretBoostingClassifier()
    assert model.fit(X, y, environments=e).regret_weight_ == 0
    assert model.set_params(regret_weight="cv_worst").fit(X, y, environments=e).regret_weight_ > 0
    assert model.cv_losses_[model.regret_weight_] < 0.7 * model.cv_losses_[0]
    assert (model.n_estimators, model.learning_rate, model.n_estimators_) == (60, 0.1, 60)


@pytest.mark.parametrize("seed", range(3))
def test_features_that_say_nothing_keep_weight_zero(seed):
    random = np.random.default_rng(seed)
    X, y, e = random.normal(size=(300, 5)), random.integers(2, size=300), np.arange(300) % 4
    assert trees.RegretBoostingClassifier().fit(X, y, environments=e).regret_weight_ == 0
