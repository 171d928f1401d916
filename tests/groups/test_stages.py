"""The parts of the model of the labels, against literal versions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from tests.synthetic import flipped, shortcut, sources_of
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._units import originals
from wgdro_plugin.groups._folds import N_FOLDS, Folds
from wgdro_plugin.groups.label_model import _constant, _labeled, _likelihood, _prior, _probe
from wgdro_plugin.groups.label_model._labeled import Labeled
from wgdro_plugin.groups.label_model._likelihood import Likelihood

SIZES = {"seed": st.integers(0, 999), "classes": st.integers(1, 3), "values": st.integers(2, 4)}


def random_problem(seed, classes, values):
    """Rows, their likelihood under any pattern of mistakes, and a point to try it at."""
    rng = np.random.default_rng(seed)
    n = rng.choice([15, 90])  # M is diagonal, or full
    rows = rng.normal(size=(n, values)), rng.integers(classes, size=n), rng.integers(values, size=n)
    start, pattern = rng.dirichlet(np.ones(values), values), rng.integers(3, size=(values, values))
    likelihood = Likelihood(*rows, classes, start, pattern)
    return rows, likelihood, rng.normal(size=len(likelihood.penalties))


def literal_joint(slopes, bias, transition, score, y, label):
    values = range(len(score))
    odds = [math.exp(sum(score[u] * slopes[u, v] for u in values) + bias[y, v]) for v in values]
    evidence = [1 if label == MISSING else row[label] for row in transition]
    return [o / sum(odds) * e for o, e in zip(odds, evidence, strict=True)]


@given(**SIZES)
def test_the_loss_is_the_penalised_likelihood(seed, classes, values):
    (scores, *labels), likelihood, vector = random_problem(seed, classes, values)
    slopes, bias, transition = model = likelihood.unpack(vector)
    rows = zip(scores / scores.std(), *labels, strict=True)
    expected = -sum(math.log(sum(literal_joint(*model, *row))) for row in rows)
    expected += _likelihood._SHARPNESS_PENALTY * vector[0] ** 2 / 2
    expected += _likelihood._BIAS_PENALTY * (bias**2).sum() / 2
    expected += _likelihood._MIXING_PENALTY * ((slopes - vector[0] * np.eye(values)) ** 2).sum() / 2
    expected -= (likelihood.pseudo_counts * np.log(transition)).sum()
    assert likelihood.loss(vector)[0] == pytest.approx(expected)


@given(**SIZES)
def test_mistakes_with_one_number_move_together(seed, classes, values):
    _, likelihood, vector = random_problem(seed, classes, values)
    odds = np.exp([0, *vector[len(vector) - likelihood.pattern.max() :]])
    moved = likelihood.transition * odds[likelihood.pattern]
    assert likelihood.unpack(vector)[2] == pytest.approx(moved / moved.sum(1, keepdims=True))


@given(**SIZES)
def test_the_gradient_matches_finite_differences(seed, classes, values):
    _, likelihood, vector = random_problem(seed, classes, values)
    numeric = approx_fprime(vector, lambda v: likelihood.loss(v)[0], 1e-7)
    assert likelihood.loss(vector)[1] == pytest.approx(numeric, abs=1e-4)


@given(**SIZES)
def test_the_posterior_is_bayes_rule(seed, classes, values):
    (scores, y, label), likelihood, vector = random_problem(seed, classes, values)
    slopes, bias, transition = model = likelihood.unpack(vector)
    label[::3] = MISSING
    joint = np.array([literal_joint(*model, *row) for row in zip(scores, y, label, strict=True)])
    evidence = np.where(label[:, None] == MISSING, 1, transition.T[label])
    found = _prior.posterior(scores @ slopes + bias[y], evidence)
    assert found == pytest.approx(joint / joint.sum(1, keepdims=True))


def test_the_least_rate_lies_just_below_the_true_one_about_as_often_as_it_claims():
    lows = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=(1500, 1))
        truth = (rng.random(1500) < 1 / (1 + np.exp(-6 * z[:, 0]))).astype(int)
        labeled = labeled_of(z, 0 * truth, flipped(truth, 0.2, seed + 99))
        fit = _constant.fit_mistakes(labeled, labeled.ridge_probe(), np.array([[0, 1], [2, 0]]))
        lows.append(fit.rate - _constant._margin(labeled, fit))
    assert np.mean(np.array(lows) <= 0.2) >= 0.925
    assert np.median(lows) > 0.155


def labeled_of(z, y, labels):
    return Labeled(sources_of(z, y, labels), labels, 0)


def folds_of(z, labels, seed=0):
    return Folds.of(originals(z, 0 * labels), labels, seed)


def test_copies_share_a_fold_and_count_once_unless_each_has_a_label_of_its_own():
    z, _, attribute = shortcut(100)
    z, copied = np.tile(z, (3, 1)), np.tile(attribute, 3)
    folds = folds_of(z, copied)
    assert np.array_equal(folds.held_out, np.tile(folds.held_out[:, :100], 3))
    assert folds.counts.tolist() == [True] * 100 + [False] * 200
    assert folds_of(z, flipped(copied, 0.2)).counts.all()
    categorical = folds_of(np.eye(2)[copied], copied)
    assert categorical.counts.all() and categorical.held_out.sum(1).tolist() == [60] * N_FOLDS


def test_the_kernel_is_ridge_regression_on_its_radial_features():
    rng = np.random.default_rng(0)
    u, targets = rng.normal(size=(300, 3)).astype(np.float32), rng.normal(size=(300, 2))
    kernel = _probe.Kernel.fit(u, targets.astype(np.float32))
    rbf = np.exp(-np.square((u @ kernel.metric)[:, None] - kernel.centres).sum(2))
    expected = Ridge(_probe._STRENGTH).fit(rbf, targets).predict(rbf) - targets.mean(0)
    assert kernel.scores(u) == pytest.approx(expected, abs=2e-3)


def test_distances_stretch_by_the_outer_product_of_the_gradients():
    rng = np.random.default_rng(0)
    points, centres, weights = (rng.normal(size=(n, 3)) / 2 for n in (20, 6, 6))

    def scores(point):
        return np.exp(-((point - centres) ** 2).sum(1)) @ weights

    gradients = np.vstack([approx_fprime(point, scores) for point in points])
    expected = gradients.T @ gradients / np.linalg.norm(gradients, 2) ** 2
    root = _probe._stretch(points, _probe._rbf_features(points, centres), centres, weights)
    assert root @ root.T == pytest.approx(expected, abs=1e-5)


def test_probe_scores_are_ridge_regression_out_of_fold_inside_the_classes(monkeypatch):
    monkeypatch.setattr(_labeled, "_STRENGTHS", (100.0,))
    z, y, attribute = shortcut(80, n_values=3)
    labeled, expected = labeled_of(z, y, attribute), np.empty((80, 3))
    x, t = (a - np.array([a[y == c].mean(0) for c in y]) for a in (z, np.eye(3)[attribute]))
    for fold in labeled.folds:
        expected[fold] = Ridge(100, fit_intercept=False).fit(x[~fold], t[~fold]).predict(z[fold])
    assert labeled.ridge_probe()[1] == pytest.approx(expected, abs=1e-5)


def test_the_probe_cannot_memorise_random_labels():
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(400, 200)), rng.integers(2, size=400)
    labeled = labeled_of(z, 0 * labels, labels)
    probe, scores = linear = labeled.ridge_probe()
    assert (probe.scores(z).argmax(1) == labels).mean() > 0.75
    assert (scores.argmax(1) == labels).mean() < 0.58
    assert (labeled.kernel_probe(linear)[1].argmax(1) == labels).mean() < 0.58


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


def test_wild_cells_are_clipped_and_a_far_cluster_or_rare_category_is_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 4))
    x[:50, 1] += 1000
    x[:, 2] = np.arange(1000) == 3
    wild = x.copy()
    wild[[5, 6], 0] = 99999, -1e40
    x[[5, 6], 0] = np.delete(x[:, 0], [5, 6]).max(), np.delete(x[:, 0], [5, 6]).min()
    components = Components.fit(wild)
    assert np.abs(components.transform(wild)) == pytest.approx(
        np.abs(PCA().fit_transform(scale(x))), abs=1e-4
    )
    assert np.isfinite(components.transform(np.full((1, 4), 1e40))).all()
