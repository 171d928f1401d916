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

from tests.synthetic import flipped, shortcut
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._units import originals
from wgdro_plugin.groups._folds import N_FOLDS, Folds
from wgdro_plugin.groups.label_model import _kernel_probe, _likelihood, _linear_probe, _prior
from wgdro_plugin.groups.label_model._likelihood import NEVER, Likelihood

SIZES = {"seed": st.integers(0, 999), "classes": st.integers(1, 3), "values": st.integers(2, 4)}


def random_problem(seed, classes, values):
    """Rows, their likelihood under any pattern of mistakes, and a point to try it at."""
    rng = np.random.default_rng(seed)
    n = rng.choice([15, 90])  # M is diagonal, or full
    rows = rng.normal(size=(n, values)), rng.integers(classes, size=n), rng.integers(values, size=n)
    pattern = np.where(np.eye(values), NEVER, rng.integers(NEVER, 3, (values, values)))
    likelihood = Likelihood(*rows, classes, pattern=pattern)
    size = 1 + likelihood.mixes.sum() + classes * values + likelihood.n_odds
    return rows, likelihood, rng.normal(size=size)


def literal_joint(model, score, y, label):
    values = range(len(score))
    mixing = np.zeros((len(score),) * 2) if model.mixing is None else model.mixing
    mixed = [sum(score[u] * mixing[u, v] for u in values) for v in values]
    odds = [math.exp(model.sharpness * score[v] + mixed[v] + model.bias[y, v]) for v in values]
    evidence = [1 if label == MISSING else row[label] for row in model.transition]
    return [o / sum(odds) * e for o, e in zip(odds, evidence, strict=True)]


@given(**SIZES)
def test_the_loss_is_the_penalised_likelihood(seed, classes, values):
    rows, likelihood, vector = random_problem(seed, classes, values)
    model = likelihood.unpack(vector)
    expected = -sum(math.log(sum(literal_joint(model, *row))) for row in zip(*rows, strict=True))
    expected += _likelihood._SHARPNESS_PENALTY * model.sharpness**2 / 2
    expected += _likelihood._BIAS_PENALTY * (model.bias**2).sum() / 2
    if values > 2:
        expected += _likelihood._MIXING_PENALTY * (model.mixing**2).sum() / 2
    occurs = model.transition > 0
    expected -= likelihood.pseudo_counts[occurs] @ np.log(model.transition[occurs])
    assert likelihood.loss(vector)[0] == pytest.approx(expected)


@given(**SIZES)
def test_mistakes_with_one_number_have_the_same_odds(seed, classes, values):
    _, likelihood, vector = random_problem(seed, classes, values)
    transition = likelihood.unpack(vector).transition
    odds = transition / transition.diagonal()[:, None] - np.eye(values)
    by_number = [*np.exp(vector[len(vector) - likelihood.n_odds :]), 0]
    assert odds == pytest.approx(np.array(by_number)[likelihood.pattern])
    assert transition.sum(1) == pytest.approx(1)


@given(**SIZES, pull=st.sampled_from([(0, 0), (0.3, 50)]))
def test_the_gradient_matches_finite_differences(seed, classes, values, pull):
    _, likelihood, vector = random_problem(seed, classes, values)
    numeric = approx_fprime(vector, lambda v: likelihood.loss(v, pull)[0], 1e-7)
    assert likelihood.loss(vector, pull)[1] == pytest.approx(numeric, abs=1e-4)


@given(**SIZES)
def test_the_posterior_is_bayes_rule(seed, classes, values):
    (scores, y, label), likelihood, vector = random_problem(seed, classes, values)
    model = likelihood.unpack(vector)
    label[::3] = MISSING
    joint = np.array([literal_joint(model, *row) for row in zip(scores, y, label, strict=True)])
    evidence = np.where(label[:, None] == MISSING, 1, model.transition.T[label])
    found = _prior.posterior(scores @ model.slopes + model.bias[y], evidence)
    assert found == pytest.approx(joint / joint.sum(1, keepdims=True))


def test_the_least_rate_lies_just_below_the_true_one_about_as_often_as_it_claims():
    lows = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores = rng.normal(size=(1500, 1)) * [-1, 1]
        truth = (rng.random(1500) < 1 / (1 + np.exp(-6 * scores[:, 1]))).astype(int)
        likelihood = Likelihood(scores, 0 * truth, flipped(truth, 0.2, seed + 99), 1)
        lows.append(likelihood.least_rate(likelihood.fit()[0]))
    assert np.mean(np.array(lows) <= 0.2) >= 0.925
    assert np.median(lows) > 0.155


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


def test_the_kernel_probes_ridge_has_the_least_generalised_cross_validation_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 12))
    targets = x[:, :2] + 2 * rng.normal(size=(60, 2))
    errors, fits = [], []
    for strength in _kernel_probe._STRENGTHS * np.linalg.norm(x, 2) ** 2:
        solver = np.linalg.solve(x.T @ x + strength * np.eye(12), x.T)
        freedom = np.trace(x @ solver) + 1
        errors.append(((targets - x @ solver @ targets) ** 2).sum() / (1 - freedom / 60) ** 2)
        fits.append(solver @ targets)
    weights, error = _kernel_probe._ridge(x, targets)
    assert error == pytest.approx(min(errors))
    assert weights == pytest.approx(fits[np.argmin(errors)], abs=1e-5)


def test_distances_stretch_by_the_outer_product_of_the_gradients():
    rng = np.random.default_rng(0)
    points, centres, weights = (rng.normal(size=(n, 3)) / 2 for n in (20, 6, 6))

    def scores(point):
        return np.exp(-((point - centres) ** 2).sum(1)) @ weights

    gradients = np.vstack([approx_fprime(point, scores) for point in points])
    expected = gradients.T @ gradients / np.linalg.norm(gradients, 2) ** 2
    root = _kernel_probe._stretch(
        points, _kernel_probe._rbf_features(points, centres), centres, weights
    )
    assert root @ root.T == pytest.approx(expected, abs=1e-5)


def test_probe_scores_are_ridge_regression_out_of_fold():
    z, _, attribute = shortcut(80, n_values=3)
    folds = folds_of(z, attribute, seed=5)
    _, scores = _linear_probe.fit_linear_probes(z, attribute, 3, folds)[1]
    fold, expected = folds.held_out.argmax(0), np.empty((80, 3))
    for k in range(N_FOLDS):
        ridge = Ridge(_linear_probe.RIDGE_STRENGTHS[1]).fit(
            z[fold != k], np.eye(3)[attribute[fold != k]]
        )
        expected[fold == k] = (z[fold == k] - z.mean(0)) @ ridge.coef_.T
    expected -= expected.mean(0)
    assert scores == pytest.approx(expected / expected.std())


def test_the_probe_cannot_memorise_random_labels():
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(400, 200)), rng.integers(2, size=400)
    probe, scores = _linear_probe.fit_linear_probes(z, labels, 2, folds_of(z, labels))[0]
    assert (probe.scores(z).argmax(1) == labels).mean() > 0.75
    assert (scores.argmax(1) == labels).mean() < 0.58
    _, kernel = _kernel_probe.KernelProbe.fit(z, labels, probe, scores, folds_of(z, labels))
    assert (kernel.argmax(1) == labels).mean() < 0.58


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
