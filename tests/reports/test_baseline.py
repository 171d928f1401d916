"""Paired differences, and rows that share a subject."""

import re

import numpy as np
import pandas as pd
import pytest

from sweeps._report._comparison import Cell, compare
from sweeps._report._options import report_options
from sweeps._report._pairs import paired_interval
from sweeps._report._results import train_result
from tests.synthetic import people, train
from wgdro_plugin import group_report

Y, SITE = np.arange(200) % 2, np.arange(200) // 2 % 2


def guesses(accuracy, seed):
    return Y ^ (np.random.default_rng(seed).random(200) > accuracy)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_copies_of_a_subjects_row_leave_every_interval_as_it_is(n_classes):
    rng = np.random.default_rng(0)
    y, ours, theirs = rng.integers(n_classes, size=(3, 200)) if n_classes else rng.random((3, 200))
    scores = (
        {"y_score": 0.6 * np.eye(n_classes)[ours] + 0.4 * rng.dirichlet([1] * n_classes, 200)}
        if n_classes
        else {}
    )
    rows = {"y": y, "y_pred": ours, "attributes": SITE, "baseline": theirs, **scores}
    once, copies = group_report(**rows), np.arange(200).repeat(10)
    tenfold = group_report(**{k: v[copies] for k, v in rows.items()}, subjects=copies)
    for name in ("by_group", "by_attribute", "against_baseline"):
        ends = (getattr(r, name).filter(regex="low|high").to_numpy() for r in (once, tenfold))
        np.testing.assert_allclose(*ends, atol=0.003)
    assert tenfold.average_interval == pytest.approx(once.average_interval)


def test_unrelated_rows_of_a_subject_still_add_precision():
    rows = {"y": np.tile(Y, 10), "y_pred": np.concatenate([guesses(0.8, s) for s in range(10)])}
    shared = group_report(**rows, subjects=np.tile(np.arange(200), 10)).average_interval
    assert np.ptp(shared) < 1.2 * np.ptp(group_report(**rows).average_interval)


@pytest.mark.parametrize(("accuracy", "least", "most"), [(0.65, 0, 0.08), (0.85, 0.8, 1)])
def test_a_gain_is_claimed_only_where_there_is_one(accuracy, least, most):
    tables = (
        group_report(Y, guesses(accuracy, s), SITE, baseline=guesses(0.65, 99 + s)).against_baseline
        for s in range(40)
    )
    claims = np.mean([(t["low"] > 0) | (t["high"] < 0) for t in tables], 0)
    assert least <= claims[-2:].mean() <= most


def share_of_claims(draw):
    ends = np.array([draw(seed).against_baseline.loc["worst group", "low":] for seed in range(60)])
    return np.mean((ends[:, 0] > 0) | (ends[:, 1] < 0))


@pytest.mark.parametrize("others", [0.82, 0.9])
def test_the_least_of_many_tied_groups_is_not_taken_for_a_loss(others):
    group = np.arange(30).repeat(50)

    def draw(seed):
        ours, theirs = np.random.default_rng(seed).random((2, 1500))
        y, misses = group % 2, ours > np.where(group == 0, 0.7, others)
        return group_report(y, y ^ misses, group // 2, baseline=y ^ (theirs > 0.7))

    assert share_of_claims(draw) < 0.1


def test_groups_that_share_their_subjects_are_not_pooled_as_if_they_did_not():
    subjects, group = np.divmod(np.arange(1600), 8)

    def draw(seed):
        y, misses = group % 2, np.random.default_rng(seed).random((2, 200))[:, subjects] > 0.7
        return group_report(y, y ^ misses[0], group // 2, baseline=y ^ misses[1], subjects=subjects)

    assert share_of_claims(draw) < 0.1


def test_each_model_is_scored_on_its_own_worst_group():
    ours, theirs = (np.where(value == SITE, guesses(0.6, value), Y) for value in (0, 1))
    report, other = group_report(Y, ours, SITE, baseline=theirs), group_report(Y, theirs, SITE)
    expected = [
        *(report.by_group["accuracy"] - other.by_group["accuracy"]),
        report.worst_group_accuracy - other.worst_group_accuracy,
        report.average_accuracy - other.average_accuracy,
    ]
    assert list(report.against_baseline.index[-2:]) == ["worst group", "average"]
    assert report.against_baseline["difference"].tolist() == pytest.approx(expected)
    assert f"that of the baseline is “{other.worst_group}”" in str(report)


def test_a_run_says_what_it_gained_and_a_sweep_pairs_runs_by_their_rows(tmp_path, capsys):
    people().to_csv(tmp_path / "a.csv", index=False)
    flags = {"data": tmp_path / "a.csv", "target": "outcome", "attribute": "site"}
    flags |= {"test_groups": "given"}
    ours = train(tmp_path / "ours", **flags, algorithm="GroupDRO")["report"]
    assert re.search("Against the plain model, the worst group .* average", capsys.readouterr().out)
    plain = train(
        tmp_path / "plain", **flags, algorithm="ERM", selection="average", weight_decay=0.003
    )["report"]
    assert plain["against_baseline"] is None
    table = pd.DataFrame(ours["against_baseline"]).set_index("group")
    cells = [Cell([train_result(tmp_path / name)]) for name in ("ours", "plain")]
    for row, name in {"worst group": "worst_group_accuracy", "average": "average_accuracy"}.items():
        assert table["difference"][row] == pytest.approx(ours[name] - plain[name])
        assert paired_interval(*cells, name) == pytest.approx(tuple(table.loc[row, "low":]))
    (tmp_path / "plain" / "test_predictions.npz").unlink()
    assert paired_interval(*cells, "average_accuracy") is None


def test_a_sweep_on_labels_that_are_kept_has_intervals_as_labelled(tmp_path):
    x = np.random.default_rng(0).normal(size=2000)
    table = {"x": x, "y": np.tile(Y, 10) | (x > 1), "site": np.tile(SITE, 10)}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    flags = {"data": tmp_path / "a.csv", "target": "y", "attribute": "site"}
    ours = train(tmp_path / "ours", **flags, algorithm="GroupDRO")["report"]
    train(tmp_path / "plain", **flags, algorithm="ERM", selection="average", weight_decay=0.003)
    train(tmp_path / "given", **flags, algorithm="GroupDRO", test_groups="given")
    runs = [train_result(tmp_path / name) for name in ("ours", "plain", "given")]
    cells, worst = [Cell([run]) for run in runs], "worst_group_accuracy"
    expected = ours["against_baseline_as_labeled"][-2]
    assert paired_interval(*cells[:2], worst) == pytest.approx((expected["low"], expected["high"]))
    assert cells[0].interval(worst) == pytest.approx(cells[2].interval(worst))
    assert [c.rows for c in compare(runs[::2], report_options({}))] == [["GroupDRO"]] * 2
