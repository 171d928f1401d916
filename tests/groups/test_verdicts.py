"""The two-stage EM is right, or says that it does not know."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import shapes
from benchmarks.shapes import Problem
from tests.synthetic import flipped, shortcut, split_of, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups
from wgdro_plugin.groups._two_stage import fit_two_stage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def estimated(x, y, labels, **settings):
    return estimate_groups(x, y, labels, random_state=0, **settings)


def by_value(estimate):
    return estimate.memberships.reshape(-1, 2, len(estimate.attribute_values)).sum(1)


def covers(estimate, rate):
    low, high = estimate.noise_rate_interval
    return low <= rate <= high


@pytest.mark.parametrize("shape", shapes.USUAL_SHAPES + shapes.OTHER_SHAPES)
@pytest.mark.parametrize(("n_values", "gap"), [(2, 2), (4, 3)])
def test_clean_labels_stay_as_they_are(shape, n_values, gap):
    x, y, value = Problem(shape, n_values, 800, gap, seed=7, uneven=True, rotated=True).rows()
    estimate = estimated(x, y, value)
    assert estimate.noise_rate <= 0.03
    assert by_value(estimate)[np.arange(800), value].mean() >= 0.97


@pytest.mark.parametrize("shape", shapes.USUAL_SHAPES)
def test_noise_is_found_whatever_the_shape(shape):
    x, y, value = Problem(shape, 4, 1500, 5, seed=7, rotated=True).rows()
    labels = flipped(value, 0.3)
    estimate = estimated(x, y, labels)
    assert estimate.noise_rate == pytest.approx((labels != value).mean(), abs=0.04)
    assert covers(estimate, (labels != value).mean())
    assert (by_value(estimate).argmax(1) == value).mean() > 0.9


def test_mistakes_that_favour_one_label_are_found():
    x, y, value = Problem(shapes.blobs, 4, 3000, 5, seed=7).rows()
    labels = np.where(np.random.default_rng(0).random(3000) < 0.25, (value + 1) % 4, value)
    expected = 0.75 * np.eye(4) + 0.25 * np.roll(np.eye(4), 1, axis=1)
    assert estimated(x, y, labels).transition == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("rate", [0, 0.2])
def test_a_value_that_looks_like_another_keeps_its_labels_and_is_named(rate):
    x, y, value = shortcut(3000, n_values=3, agreement=0.3, clarity=5)
    value[(value == 2) & (np.arange(3000) % 5 == 0)] = 3
    labels = flipped(value, rate)
    names = np.array(["a", "b", "c", "twin"])
    with pytest.warns(UserWarning, match="do not single out 'twin'"):
        estimate = estimated(x, y, names[labels])
    assert (by_value(estimate)[labels == 3, 3] == 1).all()
    assert covers(estimate, (labels != value).mean())
    assert (by_value(estimate).argmax(1) == value)[labels != 3].mean() > 0.96
    train = split_of(x, y, labels)
    held_out = fit_two_stage(train, seed=0)[1].held_out(train.held_out(x, train.observed))
    assert (held_out.reshape(-1, 2, 4).sum(1)[labels == 3, 3] == 1).all()


def test_a_label_that_tells_about_the_class_is_no_noise():
    """A fifth of site 0 looks like site 1, but its class follows a feature the other way."""
    x, y, site = shortcut(4000, agreement=0)
    hidden = (site == 1) & (np.arange(4000) % 5 == 0)
    labels = np.where(hidden, 0, site)
    assert estimated(x, y, labels).noise_rate == pytest.approx(hidden.mean(), abs=0.02)
    estimate = estimated(x, np.where(hidden, 1 - y, y), labels)
    assert estimate.noise_rate == 0
    assert "'0' would not say so much about the class" in estimate.note


def test_an_attribute_that_the_features_hide_is_not_noise_in_the_other():
    x, y, site = shortcut(600)
    shift = np.random.default_rng(1).integers(2, size=600)
    estimate = estimated(x, y, pd.DataFrame({"site": site, "shift": shift}))
    assert estimate.identifiable is False
    assert np.isnan(estimate.noise_rate)


def test_repeated_rows_do_not_hide_noise():
    x, y, value = shortcut(800, agreement=0.5)
    x = np.hstack([x, np.random.default_rng(0).normal(size=(800, 100))])
    labels = flipped(value, 0.2)
    once, five = (estimated(*(a.repeat(n, 0) for a in (x, y, labels))) for n in (1, 5))
    assert five.noise_rate == pytest.approx((labels != value).mean(), abs=0.04)
    assert np.ptp(five.noise_rate_interval) > 0.7 * np.ptp(once.noise_rate_interval)


def test_one_wild_cell_costs_nothing():
    x, y, value = shortcut(1500)
    x_test, *groups = shortcut(3000, agreement=0, seed=1)
    wild = x.copy()
    wild[9, :2] = 99999
    models = (WeightedGroupDROClassifier(random_state=0).fit(X, y, value) for X in (x, wild))
    tame_score, wild_score = (worst_group(model.predict(x_test), *groups) for model in models)
    assert wild_score == pytest.approx(tame_score, abs=0.03)


def test_disputes_near_the_boundary_name_the_other_noise_model():
    x, y, value = shortcut(3000, agreement=0.5)
    distance = np.abs(x[:, 2] - x[:, 3])
    labels = np.where(distance < np.quantile(distance, 0.35), flipped(value, 0.5), value)
    with pytest.warns(UserWarning, match="near a boundary.*--noise_model instance"):
        estimated(x, y, labels)
    assert estimated(x, y, value).note == ""


def test_mistakes_that_depend_on_the_class_widen_the_interval():
    x, y, value = shortcut(4000)
    labels = np.where(np.random.default_rng(0).random(4000) < 0.4, y, value)
    estimate = estimated(x, y, labels)
    assert "mistakes that depend on the class" in estimate.note
    assert covers(estimate, (labels != value).mean())


def test_instance_noise_loses_no_middle_value_in_held_out_rows():
    x, y, value = Problem(shapes.ordered, 4, 1000, 6, seed=7).rows(n_test=500)
    train = split_of(x[:1000], y[:1000], value[:1000])
    val = train.held_out(x[1000:], split_of(x[1000:], y[1000:], value[1000:]).observed)
    memberships = fit_two_stage(train, seed=0, noise_model="instance")[1].held_out(val)
    assert (memberships.argmax(1) % 4 == value[1000:]).mean() > 0.97
