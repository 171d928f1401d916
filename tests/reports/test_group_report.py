import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import recall_score, roc_auc_score

from tests.synthetic import flipped, prices, shortcut, worst_group
from wgdro_plugin import group_report
from wgdro_plugin.reports._intervals import areas_under_curve

X, Y, TRUTH = shortcut(3000, agreement=0.5)
SCORE = X[:, 1] - X[:, 0] + 0.3 * (X[:, 3] - X[:, 2])
GUESS = (SCORE > 0) * 1


def test_on_trusted_labels_each_figure_is_that_of_scikit_learn():
    report = group_report(Y, GUESS, TRUTH, y_score=SCORE)
    rates = []
    for value, row in enumerate(report.by_attribute.itertuples()):
        y, guess, score = (a[value == TRUTH] for a in (Y, GUESS, SCORE))
        rates.append([recall_score(y, guess), 1 - recall_score(y, guess, pos_label=0)])
        found = [row.recall, row.false_positive_rate, row.accuracy, row.auc]
        assert found == pytest.approx([*rates[-1], (y == guess).mean(), roc_auc_score(y, score)])
        wilson = binomtest((y == guess).sum(), len(y)).proportion_ci(method="wilson")
        assert (row.accuracy_low, row.accuracy_high) == pytest.approx(wilson, abs=1e-5)
    assert report.equalized_odds_gap == pytest.approx(np.ptp(rates, axis=0).max())
    assert report.worst_group_accuracy == pytest.approx(worst_group(GUESS, Y, TRUTH))
    turned = group_report(Y, GUESS, TRUTH, y_score=-SCORE, pos_label=0).by_attribute
    assert turned["recall"].tolist() == pytest.approx(1 - np.array(rates)[:, 1])
    assert turned["auc"].tolist() == pytest.approx(report.by_attribute["auc"].tolist())


def test_more_classes_get_means_over_the_classes():
    x, y, attribute = shortcut(900, 3, agreement=0.3)
    chances = np.exp(x[:, :3]) / np.exp(x[:, :3]).sum(1, keepdims=True)
    first = group_report(y, chances.argmax(1), attribute, y_score=chances).by_attribute.iloc[0]
    y, chances = y[attribute == 0], chances[attribute == 0]
    guess = chances.argmax(1)
    assert first["recall"] == pytest.approx(recall_score(y, guess, average="macro"))
    assert first["auc"] == pytest.approx(roc_auc_score(y, chances, multi_class="ovr"))
    alarms = [(guess[y != c] == c).mean() for c in range(3)]
    assert first["false_positive_rate"] == pytest.approx(np.mean(alarms))


@given(seed=st.integers(0, 999))
def test_the_weighted_auc_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    score, weight, is_positive = rng.integers(4, size=12), rng.random(12), np.arange(12) < 5
    pairs = np.outer(weight[:5], weight[5:])
    wins = (1 + np.sign(score[:5, None] - score[5:])) / 2
    found = areas_under_curve(score, is_positive, weight[:, None])[0]
    assert found == pytest.approx((pairs * wins).sum() / pairs.sum())


def test_it_sees_through_wrong_and_missing_labels():
    labels = np.where(np.arange(len(Y)) % 3, flipped(TRUTH, 0.3), np.nan)
    report, true = group_report(Y, GUESS, labels, X), worst_group(GUESS, Y, TRUTH)
    assert report.worst_group_accuracy == pytest.approx(true, abs=0.02)
    assert report.worst_group_accuracy_as_labeled > true + 0.07
    assert report.worst_group_interval[0] < true < report.worst_group_interval[1]


def test_errors_that_follow_an_attribute_which_the_features_hide_are_not_averaged_away():
    x, y, attribute = shortcut(8000, agreement=0, clarity=1.0)
    guess = y ^ (np.random.default_rng(3).random(8000) < np.where(attribute, 0.4, 0.05))
    report = group_report(y, guess, flipped(attribute, 0.25), x, noise_rate=0.25)
    memberships, true = report.estimate.memberships, worst_group(guess, y, attribute)
    assert ((guess == y) @ memberships / memberships.sum(0)).min() > true + 0.06
    assert report.worst_group_accuracy == pytest.approx(true, abs=0.025)


def test_unknown_noise_is_not_called_zero():
    with pytest.warns(UserWarning, match="cannot be identified"):
        report = group_report(Y, GUESS, flipped(TRUTH, 0.2), X[:, -2:])
    assert "noise rate is unknown" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["noise"]["estimated_noise_rate"] is None


def test_a_tiny_group_is_listed_and_marked_but_is_not_the_headline():
    site = np.where(np.arange(len(Y)) == np.argmax(GUESS != Y), "lone", TRUTH.astype(str))
    report = group_report(Y, GUESS, site)
    assert report.worst_group_accuracy > 0.5 > report.worst_including_small
    assert report.by_group.query("too_small")["accuracy"].tolist() == [0]
    assert "too small to count did worse" in str(report)


def test_a_regressor_is_scored_by_each_values_error():
    table = prices()
    is_small, guess = table["market"] == "small", 5000 + 100 * (table["size"] + table["rooms"])
    report = group_report(
        table["price"], guess, flipped(is_small.to_numpy() * 1, 0.3), table.iloc[:, :3]
    )
    true = ((table["price"] - guess)[is_small] ** 2).mean() ** 0.5
    assert report.worst_group_error == pytest.approx(true, rel=0.07)
    assert report.worst_group_error_as_labeled < 0.7 * true


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y_pred": 1 / (1 + np.exp(-SCORE))}, "a probability goes beside it"),
        ({"y_pred": GUESS[1:]}, "y_pred has 2,999 rows"),
        ({"y_pred": pd.Series(GUESS).mask(Y > 0)}, "'y_pred' is blank at row"),
        ({"y_score": X[:, :3]}, "3 column.s. of scores for 2 classes"),
        ({"pos_label": "yes"}, "unknown positive class"),
        ({"noise_rate": 0.1}, "only with X"),
    ],
)
def test_bad_input_names_the_cause(changes, words):
    with pytest.raises(ValueError, match=words):
        group_report(**{"y": Y, "y_pred": GUESS, "attributes": TRUTH} | changes)
