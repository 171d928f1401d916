import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.synthetic import flipped, shortcut, worst_group
from wgdro_plugin import (
    WeightedGroupDROClassifier,
    WeightedGroupDRORegressor,
    estimate_groups,
    worst_group_scorer,
)

X, Y, TRUTH = shortcut(2500)
NOISY = flipped(TRUTH, 0.2)
TEST = shortcut(3000, agreement=0, seed=9)


def true_worst_group(model):
    return worst_group(model.predict(TEST[0]), *TEST[1:])


def run_check(estimator, check, monkeypatch):
    # It wants `predict` to name the likeliest class, which holds only without the calibration.
    if "check_classifiers_train" in repr(check):
        monkeypatch.setattr("wgdro_plugin.estimator._classifier.fit_calibration", lambda *_: None)
    check(estimator)


def weights_are_not_copies(estimator):
    why = "rows are held out at random, and the estimate of groups reads no weights"
    return {f"check_sample_weight_equivalence_on_{kind}_data": why for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [WeightedGroupDROClassifier(steps=20)], expected_failed_checks=weights_are_not_copies
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    run_check(estimator, check, monkeypatch)


@pytest.mark.slow
@parametrize_with_checks(
    [
        WeightedGroupDRORegressor(steps=20),
        WeightedGroupDRORegressor(estimator=Ridge()),
        WeightedGroupDROClassifier(estimator=LogisticRegression()),
    ],
    expected_failed_checks=weights_are_not_copies,
)
def test_scikit_learn_checks_of_the_other_kinds(estimator, check, monkeypatch):
    run_check(estimator, check, monkeypatch)


@pytest.mark.parametrize("with_validation", [False, True])
def test_it_beats_group_dro_on_the_same_noisy_labels(with_validation):
    x, y, attribute = shortcut(800, agreement=0, seed=5)
    held_out = {"X_val": x, "y_val": y, "attributes_val": flipped(attribute, 0.2)}
    ours, plain = (
        WeightedGroupDROClassifier(name, random_state=0).fit(
            X, Y, attributes=NOISY, **(held_out if with_validation else {})
        )
        for name in ("em", "given")
    )
    assert true_worst_group(ours) > max(0.85, true_worst_group(plain) + 0.08)
    assert ours.noise_rate_ == pytest.approx(0.2, abs=0.02)
    assert ours.identifiable_
    assert np.isnan(plain.noise_rate_)
    assert ours.memberships_.shape == (len(X), 4)


@pytest.mark.filterwarnings("ignore:The noise cannot be identified")
@pytest.mark.parametrize("name", ["em", "em_published", "few_label", "smoothing"])
def test_any_labels_and_any_mark_of_a_gap_give_the_same_model(name):
    x, y, gaps = X[:300], Y[:300], np.arange(300) % 3 == 0
    codes = np.where(gaps, np.nan, 10 * NOISY[:300] - 1)
    words = [None if gap else "ab"[a] for gap, a in zip(gaps, NOISY, strict=False)]
    fit = lambda *data: WeightedGroupDROClassifier(name, steps=10, random_state=0).fit(*data)  # noqa: E731
    plain = fit(x, y, codes)
    frame, classes = pd.DataFrame(x).add_prefix("x"), np.array(["no", "yes"])[y]
    for attributes in (words, pd.Series(words, dtype="category"), pd.Series(words, dtype="string")):
        model = pickle.loads(pickle.dumps(fit(frame, classes, attributes)))
        assert model.predict_proba(frame) == pytest.approx(plain.predict_proba(x))
    assert model.groups_ == (("no", "a"), ("no", "b"), ("yes", "a"), ("yes", "b"))
    assert model.memberships_.sum(1) == pytest.approx(1, abs=1e-5)


def test_estimate_groups_gives_the_classifiers_memberships_for_combined_attributes():
    attributes = pd.DataFrame({"site": NOISY, "side": np.where(X[:, -1] > 0, "r", "l")})
    estimate = estimate_groups(X, Y, attributes, random_state=3)
    model = WeightedGroupDROClassifier(steps=1, random_state=3).fit(X, Y, attributes)
    assert np.array_equal(estimate.memberships, model.memberships_)
    assert estimate.attribute_values == ((0, "l"), (0, "r"), (1, "l"), (1, "r"))


def test_unidentifiable_noise_is_explained():
    with pytest.warns(UserWarning, match="cannot be identified"):
        assert np.isnan(estimate_groups(X, Y, flipped(TRUTH, 0.5), random_state=0).noise_rate)


def test_fit_leaves_torchs_state_alone():
    before = torch.random.get_rng_state()
    with torch.no_grad():
        WeightedGroupDROClassifier("em_published", steps=2).fit(X[:99], Y[:99], NOISY[:99])
    assert torch.equal(before, torch.random.get_rng_state())


def test_a_search_routes_attributes_to_the_fit_and_the_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        model = WeightedGroupDROClassifier(random_state=0).set_fit_request(attributes=True)
        pipeline = make_pipeline(StandardScaler(), model)
        grid = {"weightedgroupdroclassifier__step_size": [0.3, 1e3]}
        search = GridSearchCV(
            pipeline, grid, scoring=worst_group_scorer(), cv=2, error_score="raise"
        )
        search.fit(X, Y, attributes=NOISY)
    assert search.best_params_ == {"weightedgroupdroclassifier__step_size": 0.3}


def test_the_scorer_sees_through_noisy_labels():
    model = WeightedGroupDROClassifier(random_state=0).fit(X, Y, NOISY)
    model.coef_[0, 2:4] += [-0.2, 0.2]  # now it leans on the shortcut
    noisy = (*TEST[:2], flipped(TEST[2], 0.2, seed=4))
    assert worst_group_scorer()(model, *noisy) == pytest.approx(true_worst_group(model), abs=0.025)
    assert worst_group_scorer(denoise=False)(model, *noisy) > true_worst_group(model) + 0.03


def test_the_scorer_takes_any_classifier():
    model = LogisticRegression().fit(X, Y)
    assert worst_group_scorer(denoise=False)(model, *TEST) == pytest.approx(true_worst_group(model))
    noisy = (*TEST[:2], flipped(TEST[2], 0.2, seed=4))
    assert worst_group_scorer()(model, *noisy) == pytest.approx(true_worst_group(model), abs=0.02)
    assert worst_group_scorer(denoise=False)(model, *noisy) > true_worst_group(model) + 0.05
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        worst_group_scorer()(model, X, Y)


@pytest.mark.parametrize(
    ("parameters", "data", "words"),
    [
        ({"group_estimator": "EM2"}, {}, "Choose from: em, "),
        ({"group_estimator": "given", "noise_model": "instance"}, {}, "noise_model applies only"),
        ({"noise_rate": 1}, {}, r"in \[0, 1\)"),
        ({}, {"attributes": NOISY[:9]}, "9 rows for 2,500"),
        ({}, {"attributes": pd.Series([None] * 2500, name="site")}, "'site' has no label"),
        ({}, {"attributes": pd.Series(range(2500), name="id")}, "'id' looks like an identifier"),
        ({}, {"y": 0 * Y}, "one class"),
        ({}, {"X_val": X}, "both X_val and y_val"),
        ({}, {"X_val": X, "y_val": Y + 1}, "class 2 has no training row"),
    ],
)
def test_bad_input_names_the_cause(parameters, data, words):
    with pytest.raises(ValueError, match=words):
        WeightedGroupDROClassifier(**parameters).fit(**{"X": X, "y": Y, "attributes": NOISY} | data)


def test_your_own_memberships_take_the_estimates_place():
    x, y, attribute = shortcut(600)
    true_groups = np.eye(4)[2 * y + attribute]
    own = WeightedGroupDROClassifier(random_state=0).fit(x, y, memberships=true_groups)
    given = WeightedGroupDROClassifier("given", random_state=0).fit(x, y, attributes=attribute)
    assert np.array_equal(own.coef_, given.coef_)
    with pytest.raises(ValueError, match="for the 600 training rows"):
        own.fit(x, y, memberships=true_groups[1:])
    with pytest.raises(ValueError, match="Leave out group_estimator"):
        given.fit(x, y, memberships=true_groups)
