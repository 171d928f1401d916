"""Votes, proxies and verified rows, alone and in any mix."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import log_softmax, softmax

from tests.synthetic import flipped, refusal, shortcut, train, wgdro
from wgdro_plugin import (
    WeightedGroupDROClassifier,
    estimate_groups,
    group_report,
    rows_to_label,
    worst_group_scorer,
)
from wgdro_plugin.data._evidence import majority
from wgdro_plugin.data.loaders._features_file import save_features_file
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.groups.label_model import _confusion, _correction
from wgdro_plugin.groups.label_model._sources import Sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 2000
X, Y, VALUE = shortcut(N, agreement=0.5, clarity=0.8)  # the features hardly show the attribute
NAMES = np.array(["north", "south"])
RATES = {"ann": 0.05, "bo": 0.2, "cy": 0.35}
VOTES = pd.DataFrame({k: NAMES[flipped(VALUE, r, i)] for i, (k, r) in enumerate(RATES.items(), 5)})
ONE_WAY = np.where(np.random.default_rng(3).random(N) < 0.3 * VALUE, 0, VALUE)
_LOGITS = 3 * VALUE - 1.5 + np.sqrt(3) * np.random.default_rng(4).normal(size=N)
PROXY = pd.DataFrame(softmax(np.outer(_LOGITS / 2 - 1, [0, 1]), axis=1), columns=NAMES)  # biased


def sample(n, seed=0):
    rows = np.random.default_rng(seed).permutation(N) < n
    return np.where(rows, NAMES[VALUE], None)


def belief(estimate):
    by_value = estimate.memberships.reshape(N, 2, -1).sum(1)
    return by_value[:, [estimate.attribute_values.index(name) for name in NAMES]]


def estimated(*attributes, x=X, **evidence):
    return estimate_groups(x, Y, *attributes, random_state=0, **evidence)


def test_votes_show_each_annotators_quality_and_beat_their_majority():
    estimate = estimated(votes=VOTES.mask(np.random.default_rng(0).random((N, 3)) < 0.1))
    rates = {name: source["noise_rate"] for name, source in estimate.by_source.items()}
    assert rates == pytest.approx(RATES, abs=0.03)
    by_majority = (VOTES == "south").sum(axis=1) > 1
    assert (belief(estimate).argmax(1) == VALUE).mean() > (by_majority == VALUE).mean() + 0.02
    assert estimate.identified_by == "votes"


@pytest.mark.parametrize("column", [VOTES["cy"], VOTES.mode(axis=1)[0]])
def test_a_column_made_from_the_votes_does_not_confirm_itself(column):
    alone, both = estimated(votes=VOTES), estimated(column, votes=VOTES)
    assert belief(both) == pytest.approx(belief(alone), abs=0.02)
    assert both.noise_rate == pytest.approx((column != NAMES[VALUE]).mean(), abs=0.03)


def test_checked_rows_identify_a_rate_that_the_features_cannot():
    assert np.isnan(estimated(NAMES[ONE_WAY]).noise_rate)
    estimate = estimated(NAMES[ONE_WAY], checked=sample(300))
    low, high = estimate.noise_rate_interval
    assert low < (ONE_WAY != VALUE).mean() < high < low + 0.1
    assert belief(estimate)[:, 1].mean() == pytest.approx(VALUE.mean(), abs=0.04)
    assert estimate.transition == pytest.approx(np.array([[1, 0], [0.3, 0.7]]), abs=0.07)


def test_rows_that_were_chosen_are_no_sample():
    known = np.where((ONE_WAY != VALUE) & (np.arange(N) < 300), NAMES[VALUE], None)
    estimate = estimated(NAMES[ONE_WAY], known=known)
    low, high = estimate.noise_rate_interval
    assert low < (ONE_WAY != VALUE).mean() < high
    assert (belief(estimate)[pd.notna(known), 1] == 1).all()


@pytest.mark.parametrize("n_right", [0, 8])
def test_a_list_of_corrections_does_not_overturn_the_other_labels(n_right):
    labels = flipped(VALUE, 0.08)
    is_wrong = labels != VALUE
    listed = np.where(is_wrong, is_wrong.cumsum() <= 60, (~is_wrong).cumsum() <= n_right)
    estimate = estimated(NAMES[labels], known=np.where(listed, NAMES[VALUE], None))
    assert (belief(estimate).argmax(1) == np.where(listed, VALUE, labels)).all()


@pytest.mark.parametrize(("column", "other"), [(0.35, 0.05), (0, 0.2), (0.1, 0.5)])
@pytest.mark.parametrize("kind", ["votes", "proxy"])
def test_of_two_sources_the_better_one_leads_and_the_interval_covers(column, other, kind):
    labels, second = flipped(VALUE, column), flipped(VALUE, other, 5)
    proxy = pd.DataFrame(0.1 + 0.8 * np.eye(2)[second], columns=NAMES)
    evidence = {"votes": {"ann": NAMES[second]}, "proxy": proxy}
    estimate = estimated(NAMES[labels], **{kind: evidence[kind]})
    low, high = estimate.noise_rate_interval
    assert low <= (labels != VALUE).mean() <= high
    assert (belief(estimate).argmax(1) != VALUE).mean() < min(column, other) + 0.02


def test_a_vote_that_says_nothing_does_not_undo_what_the_features_show():
    x, y, value = shortcut(2000, agreement=0.5)
    votes = {"coin": flipped(value, 0.5, 5)}
    estimate = estimate_groups(x, y, flipped(value, 0.2), votes=votes, random_state=0)
    assert estimate.noise_rate == pytest.approx(0.2, abs=0.03)
    assert (estimate.memberships.argmax(1) == 2 * y + value).mean() > 0.98


def test_verified_rows_that_agree_leave_clean_labels_alone():
    assert (belief(estimated(NAMES[VALUE], checked=sample(100))).argmax(1) == VALUE).all()
    assert set(belief(estimated(NAMES[VALUE], known=sample(100))).ravel()) == {0, 1}


def test_a_proxy_alone_stands_and_checked_rows_mend_its_bias():
    assert belief(estimated(proxy=PROXY)) == pytest.approx(PROXY.to_numpy(), abs=0.01)
    assert PROXY["south"].mean() < VALUE.mean() - 0.15
    mended = belief(estimated(proxy=PROXY, checked=sample(300)))
    assert mended[:, 1].mean() == pytest.approx(VALUE.mean(), abs=0.04)
    assert (mended.argmax(1) == VALUE).mean() > 0.83


def test_answers_beside_a_bad_column_do_as_well_as_answers_alone():
    x, y, value = shortcut(3000, clarity=3)
    labels = (x[:, 4] + 1.5 * value > 0.7) * 1
    rows = rows_to_label(x, y, labels, random_state=0)
    known = np.where(np.isin(np.arange(3000), rows), value, None)
    alone, both = (estimate_groups(x, y, a, known=known, random_state=0) for a in (None, labels))
    recalls = [
        e.memberships[np.arange(3000), 2 * y + value][value != y].mean() for e in (alone, both)
    ]
    assert recalls[1] > recalls[0] - 0.08
    assert (both.memberships.argmax(1) == 2 * y + value).mean() > 0.985


@pytest.mark.parametrize(
    "proxy",
    [100 * PROXY, PROXY.add_prefix("p_"), PROXY.rename(columns=str.upper), PROXY[["south"]]],
)
def test_a_proxy_may_be_written_in_other_ways(proxy):
    usual, other = (belief(estimated(proxy=p, checked=sample(50))) for p in (PROXY, proxy))
    assert other == pytest.approx(usual, abs=1e-3)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"proxy": PROXY * 0.8}, "'north', 'south' must lie from 0 to 1 and sum to 1"),
        ({"proxy": PROXY.to_numpy()}, "has 0, 1|proxy's columns are named by the values"),
        ({"proxy": PROXY.assign(north="low")}, "'north' holds 'low'"),
        ({"votes": VOTES.assign(bo=VOTES["bo"].str[0])}, "'bo' has 'n', 's', where"),
        ({"checked": pd.Series(sample(99)).str[:3]}, "'checked' has 'nor', 'sou'"),
        ({"votes": VOTES[:10]}, "'ann' has 10 rows"),
        ({"checked": sample(99), "known": NAMES[1 - VALUE]}, "both verified, and differ"),
    ],
)
def test_evidence_that_does_not_fit_is_refused_by_name(evidence, message):
    with pytest.raises(ValueError, match=message):
        estimated(NAMES[ONE_WAY], **evidence)


def test_labelling_rules_may_each_give_one_value():
    rules = {name: np.where((NAMES[VALUE] == name) & (X[:, 4] > 0), name, None) for name in NAMES}
    assert (belief(estimated(votes=rules)).argmax(1) == VALUE)[X[:, 4] > 0].mean() > 0.9


def test_the_estimators_and_the_report_take_evidence_and_predict_without_it():
    model = WeightedGroupDROClassifier(steps=5, random_state=0)
    predicted = model.fit(X, Y, votes=VOTES, proxy=PROXY, checked=sample(50)).predict(X)
    assert model.coef_.shape == (1, X.shape[1])
    assert list(model.by_source_) == ["ann", "bo", "cy", "proxy"]
    predicted = np.where((VALUE == 1) & (X[:, 5] > 0), 1 - Y, Y)
    truth = pd.Series(predicted == Y).groupby([Y, VALUE]).mean()
    report = group_report(Y, predicted, votes=VOTES)
    assert report.by_group["accuracy"].tolist() == pytest.approx(truth.tolist(), abs=0.04)


def test_a_pickle_keeps_the_model_of_the_labels():
    model = WeightedGroupDROClassifier(steps=5, random_state=0)
    model.fit(X, Y, NAMES[ONE_WAY], checked=sample(200))
    stored, rows = pickle.dumps(model), (X[:300], Y[:300], NAMES[ONE_WAY][:300])
    assert b"label_model._" not in stored
    assert worst_group_scorer()(pickle.loads(stored), *rows) == worst_group_scorer()(model, *rows)


def test_the_commands_take_evidence_and_a_features_file_keeps_it(tmp_path, capsys):
    table = (
        pd.DataFrame(X).add_prefix("x").assign(outcome=Y, prediction=Y, seen=sample(99), **VOTES)
    )
    table.join(PROXY.round(2).add_prefix("p_")).to_csv(tmp_path / "t.csv", index=False)
    flags = {
        "data": tmp_path / "t.csv",
        "target": "outcome",
        "votes": list(VOTES),
        "checked": "seen",
    }
    flags["proxy"] = ["north=p_north", "p_south"]
    assert wgdro("evaluate", output_dir=tmp_path / "report", **flags) == 0
    flags["drop"] = "prediction"
    assert wgdro("audit", output_dir=tmp_path / "audit", **flags) == 0
    audit = json.loads((tmp_path / "audit" / "audit.json").read_text())
    assert audit["by_source"]["cy"]["noise_rate"] == pytest.approx(0.35, abs=0.04)
    assert "<th>cy</th>" in (tmp_path / "audit" / "audit.html").read_text()
    summary = train(tmp_path / "run", steps=4, **flags)
    dataset = load_dataset(summary["config"])
    assert dataset.inputs.shape[1] == X.shape[1]
    table.iloc[:5, : X.shape[1]].to_csv(tmp_path / "new.csv", index=False)
    new = {"data": tmp_path / "new.csv", "output": tmp_path / "p.csv"}
    assert wgdro("predict", run_dir=tmp_path / "run", **new) == 0
    save_features_file(str(tmp_path / "t.npz"), dataset.inputs, dataset.inputs, {}, dataset)
    again = train(tmp_path / "again", steps=4, data=tmp_path / "t.npz")
    assert again["by_source"]["cy"]["noise_rate"] == pytest.approx(
        summary["by_source"]["cy"]["noise_rate"]
    )
    assert "no attribute column" in refusal(capsys, "train", group_noise="uniform:0.2", **flags)
    assert "no attribute column" in refusal(capsys, "train", labeled_fraction=0.1, **flags)


def random_rows(seed, k=3, n=40):
    rng = np.random.default_rng(seed)
    labels, verified = rng.integers(-1, k, (n, 3)), rng.integers(-1, k, n)
    y, split = rng.integers(2, size=(2, n))
    columns = labels, verified, split > 0, np.zeros((n, k))
    rows = Sources(np.zeros((n, 1)), y, split, np.arange(n), *columns, 2)
    return rows, rng.normal(size=(n, k)), rng


@given(seed=st.integers(0, 999))
def test_the_likelihood_is_the_product_over_sources(seed):
    rows, logits, rng = random_rows(seed)
    confusion = _confusion.Confusion(rng.dirichlet(np.ones(3), (3, 12, 3)), np.array([0.3, 1.0]))
    found = confusion.likelihood(rows, logits)
    for i, labels in enumerate(rows.labels):
        second, first = sorted(logits[i])[-2:]
        stratum = 3 * (rows.y[i] + 2 * rows.split[i]) + (first - second >= confusion.cuts).sum()
        chances = [confusion.tables[s, stratum, :, own] for s, own in enumerate(labels) if own >= 0]
        assert found[i] == pytest.approx(np.prod([np.ones(3), *chances], axis=0))


@given(seed=st.integers(0, 999))
def test_a_majority_is_the_commonest_vote_and_the_earliest_of_equals(seed):
    labels = random_rows(seed)[0].labels
    for row, found in zip(labels.tolist(), majority(labels.T), strict=True):
        assert found == max((vote for vote in row if vote >= 0), key=row.count, default=-1)


@pytest.mark.parametrize("seed", range(3))
def test_the_correction_maximises_the_verified_rows_penalised_likelihood(seed):
    rows, logits, rng = random_rows(seed)
    rows, likelihood = replace(rows, sampled=rows.y > 1), rng.random((40, 3))
    fitted, own = _correction.Correction.fit(rows, [logits], likelihood, [1.0]), rows.verified >= 0

    def loss(vector):
        model = _correction.Correction(vector[:2], *np.split(vector[2:].reshape(-1, 3), [2]))
        prior, evidence = model.applied(rows, [logits], likelihood)
        logs = log_softmax(prior + np.log(evidence), axis=1)[own, rows.verified[own]]
        penalty = np.square((vector[:2] - 1) / _correction._WEIGHT_SPREAD).sum()
        return (
            penalty + np.square(vector[2:] / _correction._OFFSET_SPREADS[0]).sum()
        ) / 2 - logs.sum()

    best = np.concatenate([fitted.weights, *fitted.by_class, *fitted.by_label])
    assert approx_fprime(best, loss) == pytest.approx(0 * best, abs=0.02)


def test_embed_refuses_evidence_that_it_would_not_store(capsys):
    flags = {"data": "t.csv", "text_column": "text", "votes": "ann"}
    assert "--votes does not apply without --target" in refusal(capsys, "embed", **flags)


def test_checked_rows_that_are_no_random_sample_do_not_give_the_rate():
    disputed = (ONE_WAY == 0) & (np.arange(N) < 400)
    estimate = estimated(NAMES[ONE_WAY], checked=np.where(disputed, NAMES[VALUE], None))
    assert "no random sample" in estimate.note
    assert estimate.identified_by != "checked"


def test_with_every_row_known_the_rate_is_exact():
    estimate = estimated(NAMES[ONE_WAY], known=NAMES[VALUE])
    assert estimate.noise_rate_interval == pytest.approx([(ONE_WAY != VALUE).mean()] * 2)
