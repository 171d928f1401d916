"""`find_slices`: what it finds, how it names it, and that chance is not reported."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from wgdro_plugin import find_slices
from wgdro_plugin._errors import InputError


def people(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 80, n),
            "site": rng.choice(["north", "south", "east", "west"], n),
            "weight": rng.normal(70, 10, n),
        }
    )
    return X, rng.integers(0, 2, n), rng


def missed(y, chance, rng):
    return np.where(rng.random(len(y)) < chance, 1 - y, y)


def test_a_rule_names_its_columns_and_is_exactly_its_rows():
    X, y, rng = people()
    planted = (X["weight"] > 72) & (X["site"] == "south") & (y == 1)
    guess = missed(y, np.where(planted, 0.7, 0.05), rng)
    (found,) = find_slices(pd.Series(y, name="ill"), guess, X)
    label, site, weight = found.description.replace(" and ", ", ").split(", ")
    assert (label, site, weight[:9]) == ("ill=1", "site = south", "weight > ")
    stated = X.eval(weight) & (X["site"] == "south") & (y == 1)
    assert found.rows.tolist() == np.flatnonzero(stated).tolist()
    assert (stated != planted).sum() < 0.2 * planted.sum()
    hits = (guess == y)[found.measured_rows]
    assert set(found.measured_rows) < set(found.rows) and found.accuracy == pytest.approx(
        hits.mean()
    )
    exact = stats.binomtest(hits.sum(), len(hits)).proportion_ci()
    assert found.interval == pytest.approx((exact.low, exact.high))
    assert pickle.loads(pickle.dumps(found)).description == found.description


def test_missing_values_and_dates_make_rules_and_the_worst_comes_first():
    X, y, rng = people(4000)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 50, len(y)), "D")
    X.loc[rng.random(len(y)) < 0.1, "weight"] = np.nan
    chance = np.where(y, X["weight"].isna() * 0.5, (X["day"] > "2024-02-09") * 1.0)
    found = find_slices(y, missed(y, chance, rng), X)
    assert [s.description for s in found] == ["y=0, day > 2024-02-09", "y=1, weight is missing"]


def embedding(rng, n=3000):
    x, kind = rng.normal(size=(n, 120)), rng.choice(3, n, p=[0.84, 0.08, 0.08])
    return x + 0.8 * rng.normal(size=(3, 120))[kind], kind


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_unrelated_clusters_of_an_embedding_are_separate_slices(form):
    x, kind = embedding(rng := np.random.default_rng(0))
    y = rng.integers(0, 2, len(x))
    found = find_slices(y, missed(y, np.where((kind > 0) & (y == 1), 0.7, 0.03), rng), form(x))
    shares = np.array([np.bincount(kind[s.rows], minlength=3) / len(s.rows) for s in found])
    assert sorted(shares.argmax(1)) == [1, 2] and shares.max(1).min() > 0.8


def test_a_row_is_not_in_a_slice_for_its_own_miss():
    x, kind = embedding(rng := np.random.default_rng(1), 1500)
    y = np.zeros(len(x), int) + (np.arange(len(x)) < 50)
    guess = missed(y, np.where(kind == 1, 0.6, 0.15), rng)
    rows = find_slices(y, guess, np.hstack([x, rng.normal(size=(len(x), 380))]))[0].rows
    inside = np.isin(np.arange(len(x)), rows)
    assert (guess != y)[inside & (kind == 1)].mean() < 0.72
    assert (guess != y)[inside & (kind != 1)].sum() <= 2 + 0.3 * (inside & (kind != 1)).sum()


def test_texts_are_described_by_their_words():
    rng = np.random.default_rng(0)
    words = [f"word{i}" for i in range(60)] + ["never"]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(2000)]
    y = rng.integers(0, 2, len(texts))
    guess = missed(y, np.where(["never" in text for text in texts], 0.8 * y, 0.05), rng)
    assert [s.description for s in find_slices(y, guess, texts)] == ['y=1, has "never"']


def test_a_numeric_target_is_sliced_by_its_absolute_error():
    X, _, rng = people()
    y = rng.normal(50, 10, len(X))
    (found,) = find_slices(y, y + rng.normal(size=len(X)) * np.where(X["age"] > 69, 5, 1), X)
    assert found.description == "age > 69" and np.isnan(found.accuracy)
    assert found.interval[0] < 5 * np.sqrt(2 / np.pi) < found.interval[1] < 1.4 * found.interval[0]


def test_random_misses_make_no_slice():
    reported = 0
    for seed in range(20):
        X, y, rng = people(600, seed)
        X = X if seed % 2 else rng.normal(size=(len(y), 20))
        reported += bool(find_slices(y, missed(y, 0.2 + 0.3 * y, rng), X, random_state=seed))
    assert reported <= 1


@pytest.mark.parametrize("is_copied", [False, True])
def test_rows_of_one_subject_and_copies_cannot_confirm_each_other(is_copied):
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(120), 15)
    x, y = rng.normal(size=(120, 30))[subject], subject % 2
    near, guess = x + rng.normal(0, 0.05, x.shape), missed(np.arange(120) % 2, 0.2, rng)[subject]
    assert find_slices(y, guess, near)
    assert not (
        find_slices(y, guess, x) if is_copied else find_slices(y, guess, near, subjects=subject)
    )


def test_few_rows_and_perfect_models_give_nothing():
    X, y, _ = people(400)
    assert find_slices(y, y, X) == find_slices([0, 1], [1, 1], [[1.0], [2.0]]) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X: X[1:], "X has 399 rows"),
        (lambda X: None, "X is empty"),
        (lambda X: X.assign(weight=np.inf), "infinite"),
        (lambda X: X.assign(patient=np.arange(400) // 4), "subjects=X.pop"),
    ],
)
def test_bad_features_are_named(change, words):
    X, y, rng = people(400)
    with pytest.raises(InputError, match=words):
        find_slices(y, missed(y, 0.2, rng), change(X))
