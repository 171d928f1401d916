"""Pickles of each release answer as they did, and today's name nothing private."""

import json
import math
import pickle
import pickletools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import trees
import wgdro_plugin
from tests.migrations.stored import FIXTURES, SECOND

ANSWERS = json.loads((SECOND / "pickles" / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # about the noise in so few rows
MODELS = [name for name, answers in ANSWERS.items() if "predict" in answers]
TABLE = pd.read_csv(SECOND / "people.csv")
NUMBERS = TABLE[["x0", "x1", "x2"]].to_numpy()


def stored(name, folder="pickles"):
    return pickle.loads((SECOND / folder / f"{name}.pkl").read_bytes())


def inputs(name):
    if name == "texts":
        rows = zip(TABLE.job, TABLE.x0, TABLE.x1, strict=True)
        return [
            f"{j} {'high' if u > 0.8 else 'low'} {'far' if v > 3 else 'near'}" for j, u, v in rows
        ]
    return (
        TABLE[["x0", "x1", "x2", "x3", "job"]]
        if "frame" in name or name == "regressor"
        else NUMBERS
    )


def target(name):
    return TABLE.price if "regressor" in name else TABLE.outcome


def private_names(data):
    texts = (word for _, word, _ in pickletools.genops(data) if isinstance(word, str))
    return [text for text in texts if text.startswith(("wgdro_plugin.", "trees.")) and "._" in text]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did_also_once_it_is_pickled_again(name):
    again, answers, X = pickle.dumps(stored(name)), ANSWERS[name], inputs(name)
    assert private_names(again) == []
    for model in (stored(name), pickle.loads(again)):
        assert model.predict(X)[:40].tolist() == pytest.approx(answers["predict"])
        np.testing.assert_array_equal(model.memberships_[:5], answers["memberships"])
        assert model.identifiable_ == answers["identifiable"]
        rate = answers["noise_rate"] if answers["identifiable"] else math.nan
        assert model.noise_rate_ == pytest.approx(rate, nan_ok=True)
        if "decision_function" in answers:
            assert model.decision_function(X)[:40] == pytest.approx(answers["decision_function"])


@pytest.mark.parametrize("name", ["calibrated", "wrapped_frame"])
def test_a_calibrated_model_keeps_its_probabilities(name):
    found = stored(name).predict_proba(inputs(name))[:40, 1]
    assert found == pytest.approx(ANSWERS[name]["predict_proba"])


@pytest.mark.parametrize("name", ["frame", "wrapped", "given", "regressor", "unfitted"])
def test_a_model_is_cloned_fitted_and_pickled_again(name):
    X = inputs(name)
    for model in (clone(stored(name)), stored(name)):
        data = pickle.dumps(model.fit(X, target(name), TABLE.site))
        assert private_names(data) == []
        np.testing.assert_array_equal(pickle.loads(data).predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["linear", "frame", "texts", "regressor"])
def test_a_scorer_fits_the_noise_again_to_nearly_its_score(name):
    scorer = pickle.loads(pickle.dumps(stored("scorer")))
    assert private_names(pickle.dumps(scorer)) == []
    score = scorer(stored(name), inputs(name), target(name), TABLE.site)
    assert score == pytest.approx(ANSWERS[name]["score"], abs=0.05)


@pytest.mark.parametrize("name", ["constant", "instance", "several", "given"])
def test_a_classifier_and_scorer_of_the_first_release_answer_as_they_did(name):
    folder = FIXTURES / "pickles_0.1.0"
    model, scorer = pickle.loads((folder / f"{name}.pkl").read_bytes())
    with np.load(folder / "answers.npz") as answers:
        x, y, attributes = answers["x"], answers["y"], answers[f"{name}_attributes"]
        assert model.predict_proba(x) == pytest.approx(answers[f"{name}_proba"])
    # The scorer fits the noise to these rows, as it does for any other model.
    other = SimpleNamespace(predict=model.predict)
    assert scorer(model, x, y, attributes) == wgdro_plugin.worst_group_scorer()(
        other, x, y, attributes
    )
    assert clone(model).fit(x, y, attributes).predict(x).shape == y.shape


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.startswith("estimate")])
def test_an_estimate_keeps_its_memberships(name):
    data = pickle.dumps(stored(name))
    assert private_names(data) == []
    estimate = pickle.loads(data)
    assert isinstance(estimate, wgdro_plugin.GroupEstimate)
    np.testing.assert_array_equal(estimate.memberships[:5], ANSWERS[name]["memberships"])


def test_a_rate_that_was_not_identifiable_opens_as_unknown():
    assert ANSWERS["estimate_unknown_rate"]["noise_rate"] == 0.0
    assert math.isnan(stored("estimate_unknown_rate").noise_rate)
    assert math.isnan(stored("report_unknown_rate").estimate.noise_rate)
    assert math.isnan(stored("estimate_several").by_attribute["coin"].noise_rate)
    assert stored("estimate").noise_rate == ANSWERS["estimate"]["noise_rate"] > 0.1


@pytest.mark.parametrize("name", ["report", "report_unknown_rate", "report_regression"])
def test_a_report_keeps_its_figures_and_is_shown(name):
    data = pickle.dumps(stored(name))
    assert private_names(data) == []
    report, before = pickle.loads(data), ANSWERS[name]
    now = report.to_dict()
    assert all(now[key] == before[key] for key in before.keys() - {"format", "noise"})
    assert (report.to_html() + repr(report)).count(before["worst_group"]) >= 2


@pytest.mark.parametrize("name", [name for name in trees.__all__ if name.startswith("Regret")])
def test_trees_answer_as_they_did(name):
    data, expected = pickle.dumps(stored(name, "trees")), pd.read_csv(SECOND / "trees/answers.csv")
    assert private_names(data) == []
    if name.endswith("Regressor"):
        found = [pickle.loads(data).predict(NUMBERS)]
    else:
        models = pickle.loads(data), trees.load(SECOND / "trees" / f"{name}.npz")
        found = [model.predict_proba(NUMBERS)[:, 1] for model in models]
    for answers in found:
        np.testing.assert_allclose(answers[:40], expected[name], rtol=1e-6)


def test_a_pickle_opens_before_anything_is_imported():
    path = str(SECOND / "pickles" / "report.pkl")
    code = f"import pickle; print(pickle.load(open({path!r}, 'rb')).rows)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "300\n"


def test_a_pickle_of_a_later_release_is_refused():
    model = stored("linear")
    with pytest.raises(ValueError, match="Upgrade wgdro"):
        model.__setstate__(model.__getstate__() | {"format": 99})


class Subclass(wgdro_plugin.WeightedGroupDROClassifier):
    pass


def test_a_users_subclass_stays_its_own():
    model = Subclass(steps=3).fit(NUMBERS, TABLE.outcome, TABLE.site)
    again = pickle.loads(pickle.dumps(model))
    assert type(again) is Subclass
    np.testing.assert_array_equal(again.predict(NUMBERS), model.predict(NUMBERS))
