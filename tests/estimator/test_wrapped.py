"""What a wrapped estimator is given: the form of X, rows for early stopping, and the weights."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.synthetic import shortcut, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, WeightedGroupDRORegressor
from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.estimator._accepted import needs_encoding

X, CODES, SITE = shortcut(600, agreement=0.7)
Y = np.array(["no", "yes"])[CODES]
NUMBERS = pd.DataFrame(X, columns=["age, years", "age_ years", "a[0]", "a{0}", 'b:"c"', "d", "e"])
TEXT = NUMBERS.assign(ward=np.array(["red", "green", "blue"])[np.arange(600) % 3])
FORMS = {
    "text": TEXT,
    "categories": TEXT.astype({"ward": "category"}),
    "missing": NUMBERS.mask(NUMBERS > 3),
    "sparse": sparse.csr_array(X),
}
LINEAR, BOOSTER = LogisticRegression(), HistGradientBoostingClassifier(max_iter=3)


def light(kind=lightgbm.LGBMClassifier, **more):
    return kind(**{"n_estimators": 10, "n_jobs": 1, "verbose": -1} | more)


def fit(estimator, x, y=Y, **fit_params):
    model = WeightedGroupDROClassifier("given", estimator=estimator, step_size=0, random_state=0)
    return model.fit(x, y, SITE, fit_params=fit_params)


class TwoColumns(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[["age, years", "age_ years"]]


@pytest.mark.filterwarnings("ignore:Converting data")
@pytest.mark.parametrize(
    ("estimator", "encoded"),
    [
        (LINEAR, {"text", "categories", "missing"}),
        (BOOSTER, {"text", "sparse"}),
        (light(), {"text"}),
        (GridSearchCV(BOOSTER, {}, cv=2), {"text", "sparse"}),
        (make_pipeline(StandardScaler(), LINEAR), set(FORMS)),
        (make_pipeline(SimpleImputer(), LINEAR), {"text", "categories"}),
        (make_pipeline(StandardScaler(), BOOSTER), {"text", "categories", "sparse"}),
    ],
)
def test_a_model_gets_our_encoding_only_of_what_it_cannot_take(estimator, encoded):
    encodings = {k: MatrixEncoding.fit(x, None, lambda frame: frame)[0] for k, x in FORMS.items()}
    needs = {k for k, x in FORMS.items() if needs_encoding(estimator, x, encodings[k])}
    assert needs == encoded
    for x in FORMS.values():
        assert fit(estimator, x).score(x, Y) > 0.8


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(TwoColumns(), LINEAR),
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), LINEAR),
        HistGradientBoostingClassifier(max_iter=3, categorical_features=["ward"]),
    ],
)
def test_a_model_that_reads_the_columns_itself_gets_them_unchanged(estimator):
    x = TEXT.round()
    assert fit(estimator, x).score(x, Y) > 0.75


def test_a_model_that_fails_is_fitted_once_and_its_error_is_its_own():
    fits = []

    class Failing(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            fits.append(X)
            raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        fit(Failing(), NUMBERS)
    assert len(fits) == 1


def test_lightgbm_takes_any_column_names():
    model = pickle.loads(pickle.dumps(fit(light(), NUMBERS)))
    assert np.array_equal(model.predict_proba(NUMBERS), fit(light(), X).predict_proba(X))
    assert list(model.feature_names_in_) == list(NUMBERS)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("x", [X, NUMBERS, TEXT], ids=["array", "names", "text"])
def test_early_stopping_takes_rows_in_the_form_of_the_training_rows(x):
    # With the classes turned round, no tree helps. They are as many as the training rows.
    wrong, stop = np.array(["yes", "no"])[CODES], [lightgbm.early_stopping(2, verbose=False)]
    for y_val, stops in [(Y, False), (wrong, True)]:
        model = fit(light(), x, eval_set=[(x, y_val)], callbacks=stop)
        assert [member.best_iteration_ == 1 for member in model.estimators_] == [stops] * 3
        booster = HistGradientBoostingClassifier(
            max_iter=9, early_stopping=True, n_iter_no_change=2
        )
        model = fit(booster, x, X_val=x, y_val=pd.Series(y_val))
        assert [member.n_iter_ == 2 for member in model.estimators_] == [stops] * 3


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_early_stopping_in_a_pipeline_and_on_numbers():
    scaled = StandardScaler().fit_transform(X)
    model = fit(make_pipeline(StandardScaler(), light()), X, lgbmclassifier__eval_set=(scaled, Y))
    assert model.estimators_[0][-1].best_score_["valid_0"]["binary_logloss"] < 0.5
    model = WeightedGroupDRORegressor("given", estimator=light(lightgbm.LGBMRegressor))
    target = X[:, 0] + np.random.default_rng(0).normal(0, 0.3, len(X))
    model.fit(TEXT, target, SITE, fit_params={"eval_set": [(TEXT[:99], target[:99])]})
    assert model.estimators_[0].best_score_["valid_0"]["l2"] < X[:, 0].var() / 2


def test_a_search_over_a_pipeline_fits_and_scores_with_the_weights():
    weights = []

    def accuracy(y, predicted, sample_weight=None):
        weights.append(sample_weight)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    pipeline, grid = make_pipeline(StandardScaler(), LINEAR), {"logisticregression__C": [0.5]}
    model = fit(GridSearchCV(pipeline, grid, cv=2, scoring=make_scorer(accuracy)), TEXT)
    plain = fit(make_pipeline(StandardScaler(), LogisticRegression(C=0.5)), TEXT)
    assert model.predict_proba(TEXT) == pytest.approx(plain.predict_proba(TEXT))
    assert len(weights) == 6 and all(own.max() > 3 * own.min() for own in weights)
    assert b"wgdro" not in pickle.dumps(fit(GridSearchCV(pipeline, grid, cv=2), X).estimators_)


@pytest.mark.parametrize(
    "wrap", [lambda m: CalibratedClassifierCV(m, cv=2), lambda m: VotingClassifier([("m", m)])]
)
def test_the_weights_reach_a_pipeline_inside_another_model(wrap):
    inside, plain = (fit(wrap(m), X) for m in (make_pipeline("passthrough", LINEAR), LINEAR))
    assert inside.decision_function(X) == pytest.approx(plain.decision_function(X))
    assert b"wgdro" not in pickle.dumps(inside.estimators_)


def test_a_search_over_a_pipeline_reads_texts():
    texts = [" ".join(f"w{j}_{round(v)}".replace("-", "m") for j, v in enumerate(x)) for x in X]
    search = GridSearchCV(make_pipeline(CountVectorizer(), LINEAR), {}, cv=2)
    assert worst_group(fit(search, texts).predict(texts), Y, SITE) > 0.7


@pytest.mark.parametrize(
    ("estimator", "params", "words"),
    [
        (GridSearchCV(make_pipeline(KNeighborsClassifier()), {}), {}, "takes no sample_weight"),
        (GridSearchCV(LINEAR, {}, refit=False), {}, "Leave refit on"),
        (LINEAR, {"sample_weight": CODES}, r"fit\(sample_weight"),
        (BOOSTER, {"X_val": X, "y_val": CODES}, "Name the classes as in y"),
    ],
)
def test_bad_input_names_the_cause(estimator, params, words):
    with pytest.raises(ValueError, match=words):
        fit(estimator, X, **params)
