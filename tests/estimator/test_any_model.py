"""`estimator=`, the forms of X, sample weights, calibration and the regressor."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.synthetic import flipped, people, prices, shortcut, worst_group
from wgdro_plugin import WeightedGroupDROClassifier, WeightedGroupDRORegressor, worst_group_scorer
from wgdro_plugin.models._reweighting import worst_group_offsets

X, Y, TRUTH = shortcut(1500)
NOISY = flipped(TRUTH, 0.2)
TEST = shortcut(3000, agreement=0, seed=9)


def ours(estimator=None, **parameters):
    return WeightedGroupDROClassifier(estimator=estimator, random_state=0, **parameters)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (HistGradientBoostingClassifier(max_iter=15, max_depth=3, learning_rate=0.3), 2),
        (make_pipeline("passthrough", make_pipeline(LogisticRegression())), 3),
        (RidgeClassifier(), 2),
    ],
)
def test_it_lifts_the_worst_group_of_any_model(estimator, n_classes):
    x, y, attribute = shortcut(2000, n_classes, n_classes, agreement=0.85)
    test = shortcut(3000, n_classes, n_classes, agreement=0, seed=9)
    with sklearn.config_context(enable_metadata_routing=True):
        model = ours(estimator).fit(x, y, flipped(attribute, 0.2))
    plain = clone(estimator).fit(x, y)
    robust, usual = (worst_group(m.predict(test[0]), *test[1:]) for m in (model, plain))
    assert robust > usual + 0.1
    assert model.validation_score_ == pytest.approx(robust, abs=0.07)
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize("name", ["lightgbm.LGBMClassifier", "xgboost.XGBClassifier"])
@pytest.mark.slow
def test_other_libraries_take_a_frame_with_text_and_named_classes(name):
    library, kind = name.split(".")
    estimator = getattr(pytest.importorskip(library), kind)(n_estimators=20, n_jobs=1)
    table = people()
    y, site = table.pop("outcome"), table.pop("site")
    assert ours(estimator).fit(table, y, site).score(table, y) > 0.85


@pytest.mark.slow
def test_our_trees_get_their_environments():
    from trees import RegretTreeClassifier

    tree = RegretTreeClassifier(max_depth=3)
    model = ours(tree).fit(X, Y, NOISY, fit_params={"environments": np.arange(len(Y)) % 2})
    assert [list(member.environments_) for member in model.estimators_] == [[0, 1]] * 3


def test_rounds_of_reweighting_help_a_regressors_worst_group():
    table, test = prices(), prices(seed=8)
    table.loc[table["market"] == "large", "price"] += 120 * np.sin(table.index.to_series())
    test.loc[test["market"] == "large", "price"] += 120 * np.sin(test.index.to_series())
    labels = flipped((table["market"] == "small").to_numpy() * 1, 0.2)

    def worst(**parameters):
        model = WeightedGroupDRORegressor(random_state=0, **parameters)
        model.fit(table.iloc[:, :3], table["price"], labels)
        assert model.groups_ == ((None, 0), (None, 1))
        data = test.iloc[:, :3], test["price"], test["market"]
        return -worst_group_scorer(denoise=False)(model, *data)

    driven = worst(estimator=Ridge())
    assert driven < worst(estimator=Ridge(), step_size=0) - 3
    assert worst() == pytest.approx(driven, rel=0.05)


@pytest.mark.filterwarnings("ignore:y is 2 only")
def test_a_class_of_one_row_does_not_set_the_decision_rule():
    model = ours(LogisticRegression(), group_estimator="given").fit(X, np.r_[2, Y[1:]], TRUTH)
    assert worst_group(model.predict(TEST[0]), *TEST[1:]) > 0.85


def test_offsets_come_near_the_best_threshold_of_a_full_search():
    rng = np.random.default_rng(0)
    y, attribute = rng.integers(2, size=(2, 4000))
    score, groups = 2 * y + attribute + 3 + rng.normal(size=4000), np.eye(4)[2 * y + attribute]

    def worst(threshold):
        return (((score > threshold) == y) @ groups / groups.sum(0)).min()

    low, high = worst_group_offsets(np.column_stack([0 * score, score]), y, groups)
    assert worst(low - high) > max(map(worst, np.linspace(3, 6, 300))) - 0.01


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_frame_with_text_and_gaps_acts_as_its_encoding(estimator):
    table = people()
    y, site = table.pop("outcome"), table.pop("site")
    model = pickle.loads(pickle.dumps(ours(estimator).fit(table, y, site)))
    encoded = pd.get_dummies(table, dummy_na=True).assign(gap=table["x4"].isna())
    encoded = encoded.fillna(table["x4"].mean()).astype(float)
    expected = ours(estimator).fit(encoded, y, site).predict_proba(encoded)
    assert model.predict_proba(table) == pytest.approx(expected, abs=1e-3)
    if estimator is None:
        assert list(model.coef_names_[-3:]) == ["job=nurse", "job=(missing)", "x4=(missing)"]
    with pytest.raises(ValueError, match="x3"):
        model.predict(table.drop(columns="x3"))


def test_a_pipeline_gets_the_columns_or_the_texts_that_it_expects():
    table = people().drop(columns="x4").fillna({"job": "other"})
    y, site = table.pop("outcome"), table.pop("site")
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = ours(make_pipeline(columns, LogisticRegression())).fit(table, y, site)
    assert list(model.estimators_[0].feature_names_in_) == list(table)
    texts = [" ".join(f"w{j}_{round(v)}".replace("-", "m") for j, v in enumerate(x)) for x in X]
    model = ours(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, Y, NOISY)
    assert model.noise_rate_ == pytest.approx(0.2, abs=0.04)
    assert worst_group_scorer()(model, texts, Y, NOISY) > 0.75


def test_a_sparse_matrix_acts_as_a_dense_one_and_a_large_one_stays_sparse(monkeypatch):
    matrix = sparse.csr_array(X)
    dense = ours(steps=20).fit(X, Y, NOISY).predict_proba(X)
    assert ours(steps=20).fit(matrix, Y, NOISY).predict_proba(matrix) == pytest.approx(dense)
    monkeypatch.setattr("wgdro_plugin.data._matrix._MOST_CELLS_MADE_DENSE", 1000)
    rare = sparse.random(len(X), 400, 0.002, random_state=0)
    model = ours(n_components=20).fit(sparse.hstack([matrix, rare]), Y, NOISY)
    assert model.coef_.shape == (1, 407)
    test = sparse.hstack([sparse.csr_array(TEST[0]), sparse.csr_array((3000, 400))])
    assert worst_group(model.predict(test), *TEST[1:]) > 0.8


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_rows_without_weight_do_not_train(estimator):
    is_wrong = np.arange(len(Y)) % 5 < 3
    model = ours(estimator, group_estimator="given")
    model.fit(X, Y ^ is_wrong, TRUTH, sample_weight=7.0 * ~is_wrong)
    assert worst_group(model.predict(TEST[0]), *TEST[1:]) > 0.7  # most classes are turned round


@pytest.mark.parametrize(("estimator", "n_classes"), [(None, 2), (RidgeClassifier(), 3)])
def test_calibration_mends_the_probabilities_and_leaves_the_decisions(estimator, n_classes):
    x, y, attribute = shortcut(12_000, n_classes, agreement=0.5)
    kept = (y == 0) | (np.arange(len(y)) % 5 == 0)
    x, y, attribute, n = x[kept], y[kept], attribute[kept], 3000
    model = ours(estimator, group_estimator="given").fit(x[:n], y[:n], attribute[:n])

    def error(chance):
        return np.abs(np.bincount((chance * 10).astype(int), chance - (y[n:] == 0))).sum() / len(
            chance
        )

    scores = model.decision_function(x[n:])
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    assert error(model.predict_proba(x[n:])[:, 0]) < 0.03 < 0.08 < error(softmax(scores, 1)[:, 0])
    assert np.array_equal(model.predict(x[n:]), scores.argmax(1))


@pytest.mark.parametrize(
    ("parameters", "data", "words"),
    [
        ({"estimator": KNeighborsClassifier()}, {}, "takes no sample_weight"),
        ({"estimator": Ridge()}, {}, "Ridge is no classifier"),
        ({"estimator": LogisticRegression}, {}, "must be a scikit-learn classifier"),
        ({"estimator": LogisticRegression(), "steps": 5}, {}, "steps applies only without"),
        ({}, {"fit_params": {"environments": Y}}, "only with an estimator"),
        ({}, {"sample_weight": Y - 0.5}, "no negative number"),
        ({}, {"X": pd.DataFrame({"id": [f"p{i}" for i in range(1500)]})}, "'id' looks like an"),
    ],
)
def test_bad_input_names_the_cause(parameters, data, words):
    with pytest.raises(ValueError, match=words):
        ours(**parameters).fit(**{"X": X, "y": Y, "attributes": NOISY} | data)
