"""The reader's rules hold for what is passed in Python."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import trees
from wgdro_plugin import (
    WeightedGroupDROClassifier,
    WeightedGroupDRORegressor,
    estimate_groups,
    group_report,
)
from wgdro_plugin._errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The noise")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.normal(55, 10, 200).round(1), "ward": RNG.choice([*"abc"], 200)})
COST = (X["age"] * 10 + RNG.normal(0, 60, 200)).round(2).to_numpy()
Y, SITE = COST > 550, RNG.integers(2, size=200)
MODELS = [{"steps": 20, "weight_decay": 0.1}, {"estimator": LogisticRegression()}]


def fitted(options, X=X, y=Y, attributes=SITE):
    model = WeightedGroupDROClassifier(group_estimator="given", random_state=0, **options)
    return model.fit(X, y, attributes)


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("columns", [["age"], ["age", "ward"]])
def test_a_code_is_read_as_nan_is(options, columns):
    blank = X[columns].assign(age=X["age"].mask(X.index % 15 == 0))
    with pytest.warns(UserWarning, match="'age': -999, in 14 row"):
        model = pickle.loads(pickle.dumps(fitted(options, blank.fillna(-999))))
    expected = fitted(options, blank).predict_proba(blank)
    np.testing.assert_array_equal(model.predict_proba(blank.fillna(-999)), expected)
    np.testing.assert_array_equal(model.predict_proba(blank.fillna(9999)), expected)


def test_an_imputer_does_not_get_a_code_as_a_number():
    coded = X[["age"]].assign(age=X["age"].mask(X.index % 15 == 0, -999))
    with pytest.warns(UserWarning, match="-999"):
        model = fitted({"estimator": make_pipeline(SimpleImputer(), LogisticRegression())}, coded)
    assert model.score(coded, Y) > 0.75


@pytest.mark.parametrize("options", MODELS)
def test_a_lost_column_is_refused(options):
    model, lost = fitted(options), X.assign(age=np.nan)
    with pytest.raises(InputError, match="'age' is missing in all 200 rows"):
        model.predict(lost)
    assert len(model.predict(lost[:1])) == 1


@pytest.mark.parametrize(
    "fit",
    [
        WeightedGroupDRORegressor().fit,
        trees.RegretTreeRegressor(regret_weight=0).fit,
        lambda X, y: group_report(y, X["age"], np.arange(len(y)) % 2, task="regression"),
    ],
)
def test_totals_and_codes_are_no_targets(fit):
    with pytest.raises(InputError, match="row 200 holds the sums"):
        fit(pd.DataFrame({"age": [*X["age"], X["age"].sum()]}), [*COST, COST.sum()])
    with pytest.raises(InputError, match="in y, -999, in 1 row"):
        fit(X[["age"]], [-999, *COST[1:]])


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_frames_with_text(options, library):
    convert = pa.table if library == "pyarrow" else pytest.importorskip("polars").from_pandas
    frame, sites = convert(X), convert(pd.DataFrame({"site": np.where(SITE, "b", "a")}))
    model = fitted(options, frame, attributes=sites)
    np.testing.assert_array_equal(model.predict_proba(frame), fitted(options).predict_proba(X))
    assert model.attribute_values_ == ("a", "b")


def test_lists_of_tensors():
    sites, y = list(torch.tensor(SITE)), list(torch.tensor(Y).long())
    expected = estimate_groups(X, Y.astype(int), SITE, random_state=0)
    found = estimate_groups(X, y, sites, random_state=0)
    np.testing.assert_array_equal(found.memberships, expected.memberships)
    assert group_report(y, y, sites).worst_group_accuracy == 1
    tree = trees.RegretTreeClassifier().fit(X[["age"]], Y, environments=sites)
    assert tree.environments_.tolist() == [0, 1]
