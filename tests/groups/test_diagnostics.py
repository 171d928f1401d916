"""The model of the labels is right, or says that it does not know."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import shapes
from benchmarks.shapes import Problem
from tests.synthetic import denoised, flipped, shortcut, split_of, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups
from wgdro_plugin.groups.label_model._denoised import belief_about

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
    assert not estimate.noise_rate > 0.03  # it may be unknown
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
    held_out = belief_about(train.held_out(x, train.observed), denoised(train).models).posterior
    assert (held_out[labels == 3, 3] == 1).all()


def test_a_label_that_tells_about_the_class_is_no_noise():
    """A fifth of site 0 looks like site 1, but its class follows a feature the other way."""
    x, y, site = shortcut(4000, agreement=0)
    hidden = (site == 1) & (np.arange(4000) % 5 == 0)
    labels = np.where(hidden, 0, site)
    assert estimated(x, y, labels).noise_rate == pytest.approx(hidden.mean(), abs=0.02)
    estimate = estimated(x, np.where(hidden, 1 - y, y), labels)
    assert (by_value(estimate).argmax(1) == labels).all()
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


@pytest.mark.parametrize("shape", [shapes.blobs, shapes.heavy_tails, shapes.skewed])
def test_a_bound_from_above_covers_mistakes_that_pass_for_hard_examples(shape):
    x, y, value = Problem(shape, 2, 3000, 2.5, seed=7).rows()
    distance = np.abs(x[:, 0] - x[:, 1])
    labels = np.where(distance < np.quantile(distance, 0.3), flipped(value, 0.4), value)
    with pytest.warns(UserWarning, match="only from above.*check .* rows drawn at random"):
        estimate = estimated(x, y, labels)
    assert np.isnan(estimate.noise_rate)
    assert covers(estimate, (labels != value).mean())


def test_the_interval_covers_minority_rows_that_are_recorded_as_the_majority():
    x, y, value = shortcut(4000)
    labels = np.where(np.random.default_rng(0).random(4000) < 0.4, y, value)
    assert covers(estimated(x, y, labels), (labels != value).mean())


def test_mistakes_in_one_class_alone_leave_the_other_class_its_labels():
    x, y, value = shortcut(4000, agreement=0, clarity=2.5)
    labels = np.where(y == 1, flipped(value, 0.35), value)
    estimate = estimated(x, y, labels)
    assert estimate.noise_rate == pytest.approx((labels != value).mean(), abs=0.03)
    assert by_value(estimate)[np.arange(4000), labels][y == 0].mean() > 0.97


def test_a_clean_rule_near_a_cluster_of_a_table_is_kept():
    x, y, cluster = shortcut(4000, agreement=0.3)
    labels = (x[:, 4] + 2.2 * cluster + 0.7 * np.random.default_rng(3).normal(size=4000) > 1) * 1
    assert by_value(estimated(x, y, labels))[np.arange(4000), labels].mean() > 0.99


@pytest.mark.parametrize("seed", [1, 2])
def test_the_classes_and_their_outliers_are_no_clusters(seed):
    x, y, value = Problem(shapes.ordered_heavy, 2, 3000, 2, seed, agreement=0.85).rows(3000)
    estimate = estimated(x[:3000], y[:3000], value[:3000])
    assert (by_value(estimate).argmax(1) == value[:3000]).all()


def test_clusters_are_not_carved_out_of_one_wide_cloud():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(900, 200)), rng.integers(2, size=900)
    labels = (x[:, :20].sum(1) + 2 * rng.normal(size=900) > 0) * 1
    assert (by_value(estimated(x, y, labels))[np.arange(900), labels] == 1).all()


def test_a_rule_with_mistakes_of_its_own_is_mended_by_an_embeddings_clusters():
    x, y, value = shortcut(3000, agreement=0.8, clarity=4.5)
    labels = (x[:, 4] + 2.2 * value + np.random.default_rng(3).normal(size=3000) > 1) * 1
    x = np.hstack([x, np.random.default_rng(1).normal(size=(3000, 30))])
    x = x @ np.random.default_rng(2).normal(size=(x.shape[1], 150))
    estimate = estimated(x, y, labels)
    assert (labels != value).mean() > 0.18
    assert (by_value(estimate).argmax(1) == value).mean() > 0.97
    assert estimate.identified_by == "clusters"
    assert covers(estimate, (labels != value).mean())
    assert (by_value(estimated(x, y, labels, noise_model="constant")).argmax(1) == labels).all()


def test_instance_noise_loses_no_middle_value_in_held_out_rows():
    x, y, value = Problem(shapes.ordered, 4, 1000, 6, seed=7).rows(n_test=500)
    train = split_of(x[:1000], y[:1000], value[:1000])
    val = train.held_out(x[1000:], split_of(x[1000:], y[1000:], value[1000:]).observed)
    belief = belief_about(val, denoised(train, noise_model="instance").models).posterior
    assert (belief.argmax(1) == value[1000:]).mean() > 0.97
