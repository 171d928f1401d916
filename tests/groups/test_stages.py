"""The stages of the two-stage EM, against literal versions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from tests.synthetic import flipped, shortcut
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.groups import _likelihood, _probe
from wgdro_plugin.groups._likelihood import Likelihood

SIZES = {"seed": st.integers(0, 999), "classes": st.integers(1, 3), "values": st.integers(2, 4)}


def random_problem(seed, classes, values, n=15):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, values)), rng.integers(classes, size=n), rng.integers(values, size=n)
    return rows, rng.normal(size=1 + (classes + values) * values)


def literal_joint(model, score, y, label):
    odds = [math.exp(model.sharpness * s + b) for s, b in zip(score, model.bias[y], strict=True)]
    evidence = [1 if label == MISSING else row[label] for row in model.transition]
    return [o / sum(odds) * e for o, e in zip(odds, evidence, strict=True)]


@given(**SIZES)
def test_the_loss_is_the_penalised_likelihood(seed, classes, values):
    rows, vector = random_problem(seed, classes, values)
    likelihood = Likelihood(*rows, classes)
    model = likelihood.unpack(vector)
    expected = -sum(math.log(sum(literal_joint(model, *row))) for row in zip(*rows, strict=True))
    expected += _likelihood._SHARPNESS_PENALTY * model.sharpness**2 / 2
    expected += _likelihood._BIAS_PENALTY * (model.bias**2).sum() / 2
    expected -= (likelihood.pseudo_counts * np.log(model.transition)).sum()
    assert likelihood.loss(vector)[0] == pytest.approx(expected)


@given(**SIZES, pull=st.sampled_from([(0, 0), (0.3, 50)]))
def test_the_gradient_matches_finite_differences(seed, classes, values, pull):
    rows, vector = random_problem(seed, classes, values)
    likelihood = Likelihood(*rows, classes)
    numeric = approx_fprime(vector, lambda v: likelihood.loss(v, pull)[0], 1e-7)
    assert likelihood.loss(vector, pull)[1] == pytest.approx(numeric, abs=1e-4)


@given(**SIZES)
def test_the_posterior_is_bayes_rule(seed, classes, values):
    (scores, y, label), vector = random_problem(seed, classes, values)
    model = Likelihood(scores, y, label, classes).unpack(vector)
    label[::3] = MISSING
    joint = np.array([literal_joint(model, *row) for row in zip(scores, y, label, strict=True)])
    assert model.posterior(scores, y, label) == pytest.approx(joint / joint.sum(1, keepdims=True))


def test_the_interval_covers_the_true_rate_about_as_often_as_it_claims():
    covered, widths = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores = rng.normal(size=(1500, 1)) * [-1, 1]
        truth = (rng.random(1500) < 1 / (1 + np.exp(-6 * scores[:, 1]))).astype(int)
        likelihood = Likelihood(scores, 0 * truth, flipped(truth, 0.2, seed + 99), 1)
        low, high = likelihood.rate_interval(likelihood.fit()[0])
        covered.append(low <= 0.2 <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.85
    assert np.median(widths) < 0.09


def test_probe_scores_are_ridge_regression_out_of_fold():
    z, _, attribute = shortcut(80, n_values=3)
    probe = _probe.fit_probes(z, attribute, 3, seed=5)[1]
    fold, expected = _probe._stratified_folds(attribute, 5), np.empty((80, 3))
    for k in range(_probe.N_FOLDS):
        ridge = Ridge(_probe.RIDGE_STRENGTHS[1]).fit(z[fold != k], np.eye(3)[attribute[fold != k]])
        expected[fold == k] = (z[fold == k] - z.mean(0)) @ ridge.coef_.T
    expected -= expected.mean(0)
    assert probe.out_of_fold == pytest.approx(expected / expected.std())


def test_the_probe_cannot_memorise_random_labels():
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(400, 200)), rng.integers(2, size=400)
    probe = _probe.fit_probes(z, labels, 2, seed=0)[0]
    assert (probe.scores(z).argmax(1) == labels).mean() > 0.75
    assert (probe.out_of_fold.argmax(1) == labels).mean() < 0.58


@pytest.mark.parametrize("n_components", [3, 40])
def test_components_are_those_of_the_standardised_columns(n_components):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)) * [9, 5, 3] @ rng.normal(size=(3, 40)) + rng.normal(
        size=(300, 40)
    )
    in_other_units = np.column_stack([x * 10.0 ** rng.integers(-4, 6, 40) + 1e6, np.full(300, 7)])
    z = Components.fit(in_other_units, n_components).transform(in_other_units)
    expected = PCA(n_components).fit_transform(scale(x))
    expected /= np.sqrt(expected.var(0).mean())
    assert np.abs(z[:, :3]) == pytest.approx(np.abs(expected[:, :3]), abs=0.01)
