import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgdro_plugin.groups import _by_group
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models._sampling import Sampling
from wgdro_plugin.tasks import Classification


def test_the_figures_of_a_split():
    correct = np.array([1, 1, 0, 1, 0, 0], bool)
    memberships = np.array([[1, 0, 0]] * 3 + [[0, 1, 0], [0.5, 0.5, 0], [0, 0, 0]])
    figures = _by_group.split_figures(
        correct, np.ones(6), memberships, np.array([10, 30, 60]), "abc", "true"
    )
    assert figures == {
        "groups_are": "true",
        "worst_group_accuracy": pytest.approx(2 / 3.5),
        "average_accuracy": 0.5,
        "train_weighted_accuracy": pytest.approx(0.25 * 2 / 3.5 + 0.75 / 1.5),
        "count": 6,
        "groups": [
            {"name": "a", "count": 3.5, "accuracy": pytest.approx(2 / 3.5), "too_small": False},
            {"name": "b", "count": 1.5, "accuracy": pytest.approx(1 / 1.5), "too_small": False},
        ],
    }


def test_precision_and_recall_are_of_the_likeliest_group():
    memberships = np.array([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.8, 0.2], [0.2, 0.8], [0, 1]])
    figures = _by_group.estimation_figures(memberships, np.array([0, 0, 0, 1, 1, -1]), "ab")
    assert figures["smallest_group"] == {"name": "b", "count": 2, "precision": 1 / 3, "recall": 0.5}


@pytest.mark.parametrize(
    ("rule", "score"), [("observed", 0.5), ("worst_class", 0.7), ("average", 0.8)]
)
def test_each_rule_scores_its_own_groups_but_not_tiny_ones(rule, score):
    group = np.repeat([0, 1, 2, 3], [10, 10, 18, 2])
    wrong = np.isin(np.arange(40), [0, 10, 11, 12, 13, 14, 38, 39])
    validation = Validation(rule, group // 2, np.eye(4)[group], np.ones(4), Classification(2))
    assert validation.score((group // 2) ^ wrong)[0] == pytest.approx(score)


def test_a_class_counts_even_if_all_its_groups_are_tiny():
    group = np.repeat([0, 2, 3], [20, 2, 2])
    validation = Validation("observed", group // 2, np.eye(4)[group], np.ones(4), Classification(2))
    assert validation.score(0 * group)[0] == 0


def test_without_validation_groups_the_rule_is_the_worst_class_and_says_so():
    validation = Validation(
        "observed", np.arange(12) % 2, np.zeros((12, 4)), np.ones(4), Classification(2)
    )
    assert validation.describe()["rule"] == "worst_class"
    assert validation.score(np.zeros(12)) == (0, 0.5)


@given(seed=st.integers(0, 999), n=st.integers(3, 20), groups=st.integers(1, 4))
def test_balanced_draws_with_their_correction_keep_each_groups_mean_loss(seed, n, groups):
    rng = np.random.default_rng(seed)
    memberships, losses = rng.dirichlet(np.ones(groups), n), rng.random(n)
    memberships[0], memberships[1:] = 0, memberships[1:] + 0.25  # no group is nearly empty
    sampling = Sampling.of(memberships, balanced=True)
    chance = sampling.probabilities
    by_group = [memberships[:, g] / memberships[:, g].sum() for g in range(groups)]
    assert chance == pytest.approx(np.mean(by_group, 0))
    expected = chance[:, None] * sampling.memberships.numpy()
    assert losses @ expected / expected.sum(0) == pytest.approx(np.dot(by_group, losses))
