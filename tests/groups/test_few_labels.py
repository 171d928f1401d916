"""Chosen rows, and memberships from few labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from tests.synthetic import denoised, flipped, shortcut, sources_of, split_of, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups, rows_to_label
from wgdro_plugin.data._evidence import MODEL, Evidence
from wgdro_plugin.groups._ridge import within_class_ridge
from wgdro_plugin.groups.label_model._clusters import fit_mixture
from wgdro_plugin.groups.label_model._denoised import belief_about
from wgdro_plugin.groups.label_model._prior import posterior


def wide(n=2000, n_classes=2, n_values=2, **more):
    """With 60 idle columns, in which a hundred labels alone find the attribute poorly."""
    x, y, attribute = shortcut(n, n_classes, n_values, **more)
    rng = np.random.default_rng(more.get("seed", 0) + 9)
    x = np.hstack([x, rng.normal(size=(n, 60))])
    return x @ np.random.default_rng(0).normal(size=(x.shape[1], 200)), y, attribute


def only(rows, attribute):
    return np.where(np.isin(np.arange(len(attribute)), rows), attribute, np.nan)


@pytest.mark.parametrize(("n_classes", "n_values"), [(2, 2), (4, 3)])
def test_chosen_rows_find_the_small_groups(n_classes, n_values):
    x, y, attribute = wide(2000, n_classes, n_values)
    rows, is_minority = rows_to_label(x, y, random_state=0), attribute != y % n_values
    assert len(set(rows)) == 100
    assert is_minority[rows].mean() > 5 * is_minority.mean()
    assert (rows_to_label(x, y, n=30, random_state=0) == rows[:30]).all()
    estimate = estimate_groups(x, y, only(rows, attribute), random_state=0)
    is_right = estimate.memberships.argmax(1) == y * n_values + attribute
    assert min(is_right[is_minority].mean(), is_right.mean()) > 0.9
    assert not estimate.noise_rate > 0
    more = rows_to_label(x, y, only(rows, attribute), n=50, random_state=0)
    assert len(set(more) - set(rows)) == 50


def test_any_rows_can_be_chosen_from():
    x, y, attribute = shortcut(40)
    frame = pd.DataFrame(x).add_prefix("x").assign(job=["cook", None] * 20)
    assert sorted(rows_to_label(frame, y, [None] * 40, n=99)) == list(range(40))
    assert sorted(rows_to_label(x, x[:, 0], only(range(3, 40), attribute))) == [0, 1, 2]
    assert len(rows_to_label(np.ones((40, 2)), y, n=5)) == 5
    assert len(rows_to_label(x, y, known=attribute)) == len(rows_to_label(x, y, n=0)) == 0
    assert set(rows_to_label(x, y, attribute, known=only(range(30), attribute))) == {*range(30, 40)}
    copies = rows_to_label(np.tile(x, (3, 1)), np.tile(y, 3), n=40, random_state=0)
    assert len(set(copies % 40)) == 40
    with pytest.raises(ValueError, match="whole number"):
        rows_to_label(x, y, n=0.1)


def test_features_that_say_nothing_give_no_groups_and_a_warning():
    x, y, attribute = wide(clarity=0, agreement=0.6)
    rows = rows_to_label(x, y, random_state=0)
    with pytest.warns(UserWarning, match="do not show how to read the attribute"):
        estimate = estimate_groups(x, y, only(rows, attribute), random_state=0)
    assert len(np.unique(np.delete(estimate.memberships, rows, 0), axis=0)) == 2
    assert (estimate.memberships.argmax(1) == 2 * y + attribute)[rows].all()
    assert estimate.identifiable is False


@pytest.mark.parametrize("rate", [0, 0.2])
def test_validation_labels_alone_will_do(rate):
    x, y, _ = wide()
    x_val, y_val, labels = wide(600, agreement=0, seed=1)
    model = WeightedGroupDROClassifier(random_state=0, steps=30)
    model.fit(x, y, X_val=x_val, y_val=y_val, attributes_val=flipped(labels, rate))
    assert model.noise_rate_ == pytest.approx(rate, abs=0.04)
    assert model.memberships_[:, [1, 2]].sum() / len(y) == pytest.approx(0.05, abs=0.015)
    x_test, y_test, truth = wide(agreement=0, seed=2)
    assert worst_group(model.predict(x_test), y_test, truth) > 0.8


def test_a_models_answer_can_be_overruled_and_a_persons_cannot():
    x, y, attribute = wide()
    rows, labels = rows_to_label(x, y, random_state=0), np.full(len(y), -1)
    labels[rows] = attribute[rows] ^ (np.arange(100) < 8)
    split, trusted = split_of(x, y, labels), np.isin(np.arange(len(y)), rows[:2])
    evidence = Evidence.of(0 * y - 1, verified=np.where(trusted, labels, -1), votes={MODEL: labels})
    split.observed = replace(split.observed, evidence=evidence)
    estimate = (fit := denoised(split)).estimate
    in_truth = estimate.memberships[rows, (2 * y + attribute)[rows]]
    assert (in_truth[:2] == 0).all()
    assert (in_truth[2:8] > 0.5).sum() >= 5
    x_new, y_new, truth = wide(agreement=0, seed=1)  # its shares differ, and it has no label
    unseen = split.held_out(x_new, split_of(x_new, y_new, 0 * truth - 1, 2).observed)
    belief = belief_about(unseen, fit.models).posterior
    assert unseen.observed.space.spread(y_new, belief).mean(0) == pytest.approx(
        np.full(4, 0.25), abs=0.03
    )


@pytest.mark.parametrize("n_features", [4, 50])
def test_the_ridge_is_least_squares_with_a_row_for_each_value(n_features):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(30, n_features)), np.arange(30) % 3
    belief = rng.dirichlet(np.ones(2), 30)
    pairs = [(i, value) for i in range(30) for value in range(2)]
    weights = np.array([belief[i, v] / (belief[y == y[i], v].sum() + 1) for i, v in pairs])
    design = np.array([[*z[i], *np.eye(3)[y[i]]] for i, _ in pairs])
    weighted = design.T * weights / weights.sum()
    penalty = np.diag([0.5] * n_features + [0] * 3)
    literal = np.linalg.solve(weighted @ design + penalty, weighted @ np.tile(np.eye(2), (30, 1)))
    assert within_class_ridge(z, y, belief, 0.5, 1) == pytest.approx(literal[:-3], abs=1e-6)


def test_the_mixture_recovers_the_posterior_of_its_own_model():
    rng, shares = np.random.default_rng(0), np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    y, means = np.arange(6000) % 2, 4 * np.eye(3)
    value = (rng.random((6000, 1)) > shares[y].cumsum(1)).sum(1)
    centred = rng.normal(size=(6000, 3)) + means[value]
    truth = shares[y] * np.transpose([multivariate_normal(m).pdf(centred) for m in means])
    scores = 5 + centred + np.outer(y, [1, 0, -1])
    start = 0.6 * np.eye(3)[value] + 0.4 / 3
    found = fit_mixture(sources_of(scores, y, value), scores, start)
    assert np.abs(found.belief - truth / truth.sum(1, keepdims=True)).mean() < 0.002
    assert posterior(scores @ found.slopes + found.bias[y], 1) == pytest.approx(found.belief)
    assert found.separation == pytest.approx(4 * np.sqrt(2), abs=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_a_few_noisy_labels_that_mostly_follow_the_class_lead_to_the_clusters(seed):
    x, y, attribute = shortcut(3000, seed=seed)
    estimate = estimate_groups(x, y, only(range(90), flipped(attribute, 0.25, 9)), random_state=0)
    is_right = estimate.memberships.argmax(1) == 2 * y + attribute
    assert is_right[attribute != y].mean() > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_value_that_only_sometimes_shows_is_no_noise_in_a_few_labels(seed):
    rng = np.random.default_rng(seed)
    y, value = rng.integers(2, size=(2, 3000))
    shows = value * (rng.random(3000) < 0.7)
    x = np.column_stack([shows, y + rng.normal(size=3000), rng.normal(size=3000)])
    estimate = estimate_groups(x, y, only(range(400), value), random_state=0)
    assert (estimate.memberships.argmax(1) == 2 * y + value)[:400].all()
    assert not estimate.noise_rate > 0
