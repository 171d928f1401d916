"""Classes that are wrong, beside minorities and outcomes that are not."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from tests.synthetic import flipped, shortcut, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups, group_report
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._ridge import contrasts, out_of_fold, ridges, within_class_ridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def clear(n=3000, n_classes=2, **more):
    x, y, attribute = shortcut(n, n_classes, **more)
    x[np.arange(n), y] += 1
    return x, y, attribute


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 0.05), (2, 0.2), (5, 0.1)])
def test_the_rate_is_found_and_the_wrong_rows_lose_their_weight(n_classes, rate):
    x, y, attribute = clear(n_classes=n_classes)
    given = flipped(y, rate)
    estimate, is_wrong = estimate_groups(x, given, attribute, random_state=0), given != y
    low, high = estimate.class_noise_rate_interval
    assert estimate.class_noise_rate == pytest.approx(is_wrong.mean(), abs=0.02)
    assert low <= is_wrong.mean() <= high
    assert estimate.class_reliability[is_wrong].mean() < 0.25
    assert estimate.class_reliability[~is_wrong & (attribute != y % 2)].mean() > 0.7
    assert estimate.memberships.sum(1) == pytest.approx(1)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_mistakes_may_go_one_way(n_classes):
    x, y, attribute = clear(n_classes=n_classes)
    given = np.where((y == 0) & (np.random.default_rng(1).random(3000) < 0.2), 1, y)
    estimate = estimate_groups(x, given, attribute, random_state=0)
    assert estimate.class_noise_rate == pytest.approx((given != y).mean(), abs=0.02)
    assert estimate.class_reliability[given == 0].mean() > 0.98


@pytest.mark.parametrize("outcome", ["right", "partly chance", "levels off", "says nothing"])
def test_right_classes_keep_their_weight(outcome):
    x, y, attribute = clear()
    draw, risk = np.random.default_rng(1).random(3000), 1.5 * x[:, 4] + attribute - 1
    chances = {
        "partly chance": expit(risk),
        "levels off": 0.6 * expit(2 * risk),
        "says nothing": 0.3,
    }
    y = y if outcome == "right" else (draw < chances[outcome]) * 1
    estimate = estimate_groups(x, y, attribute, random_state=0)
    assert (estimate.class_reliability == 1).all()
    assert (
        estimate.class_noise_rate == 0
        if outcome == "right"
        else np.isnan(estimate.class_noise_rate)
    )


def test_without_groups_a_minority_is_not_taken_for_mistakes():
    x, y, _ = clear()
    assert np.isnan(WeightedGroupDROClassifier(steps=2).fit(x, flipped(y, 0.1)).class_noise_rate_)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_training_wins_back_what_plain_group_dro_loses(estimator):
    x, y, attribute = clear(agreement=0.94)
    x_test, *groups = clear(agreement=0, seed=1)
    ours, plain = (
        WeightedGroupDROClassifier(name, estimator=estimator, random_state=0).fit(
            x, flipped(y, 0.1), attribute
        )
        for name in ("em", "given")
    )
    assert np.isnan(plain.class_noise_rate_)
    assert (
        worst_group(ours.predict(x_test), *groups)
        > worst_group(plain.predict(x_test), *groups) + 0.05
    )


def test_a_report_says_that_classes_look_wrong_and_scores_against_them_as_given():
    x, y, attribute = clear()
    given = flipped(y, 0.1)
    report = group_report(given, y, attribute, x)
    assert "of the classes look wrong" in report.note
    assert report.average_accuracy == pytest.approx((given == y).mean())


def test_each_fold_is_scored_by_a_ridge_on_the_others():
    z, y, attribute = shortcut(600, agreement=0.3)
    folds, belief = Folds.of(np.arange(600), y, 0).held_out, np.eye(2)[y]
    scores = out_of_fold(z, ridges(*contrasts(z, attribute, belief, 0), folds, [0.08])[0], folds)
    for fold in folds:
        slopes = within_class_ridge(z[~fold], attribute[~fold], belief[~fold], 0.1, 0)
        assert scores[fold] == pytest.approx(z[fold] @ slopes, abs=0.03)
