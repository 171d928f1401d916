"""True groups from checked rows, where labels are wrong most often where the model is."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, roc_auc_score

from tests.synthetic import refusal, train, wgdro
from wgdro_plugin import group_report

N = 6000
_rng = np.random.default_rng(0)
Y, TRUTH = _rng.integers(2, size=N), 1 * (_rng.random(N) < 0.3)
SCORE = 1 / (1 + np.exp(-(2 * Y - 1) * np.where(TRUTH, 0.3, 1.3) - _rng.normal(size=N)))
GUESS = 1 * (SCORE > 0.5)
LABELS = np.where(_rng.random(N) < np.where(GUESS == Y, 0.05, 0.5), 0, TRUTH)
TRUE = group_report(Y, GUESS, TRUTH, y_score=SCORE, baseline=1 * (SCORE > 0.7))


def checked(rows):
    return np.where(np.isin(np.arange(N), rows), TRUTH, np.nan)


def covers(table, truth, name):
    return truth[name].between(table[f"{name}_low"], table[f"{name}_high"]).tolist()


@pytest.mark.parametrize("is_random", [True, False])
def test_every_interval_covers_and_the_rate_is_that_of_all_rows(is_random):
    first, found, rates = group_report(Y, GUESS, LABELS), [], []
    assert not all(covers(first.by_group, TRUE.by_group, "accuracy"))
    for seed in range(10):
        random = np.random.default_rng(seed).choice(N, 300, replace=False)
        rows = random if is_random else first.rows_to_check(300, seed)
        report = group_report(
            Y, GUESS, LABELS, y_score=SCORE, baseline=1 * (SCORE > 0.7), checked=checked(rows)
        )
        found += covers(report.by_group, TRUE.by_group, "accuracy")
        for name in ("auc", "precision", "selection_rate", "impact_ratio", "calibration"):
            found += covers(report.by_attribute, TRUE.by_attribute, name)
        ends = report.against_baseline
        found += TRUE.against_baseline["difference"].between(ends["low"], ends["high"]).tolist()
        rates.append(report.estimate.noise_rate)
    assert np.mean(found) > 0.9
    assert np.mean(rates) == pytest.approx(np.mean(LABELS != TRUTH), abs=0.01)


def test_misses_that_are_one_values_whatever_their_labels_are_not_given_to_the_other():
    sizes = [1800, 600, 400, 1200, 5, 115, 5, 375]  # by miss, label and true value
    miss, label, truth = np.unravel_index(np.arange(8).repeat(sizes), (2, 2, 2))
    y, found = np.arange(len(miss)) % 2, []
    true = group_report(y, y ^ miss, truth).by_group
    for seed in range(30):
        sample = np.where(np.random.default_rng(seed).random(len(y)) < 0.07, truth, np.nan)
        found += covers(group_report(y, y ^ miss, label, checked=sample).by_group, true, "accuracy")
    assert np.mean(found) > 0.9


def test_the_rows_to_check_narrow_the_intervals_and_are_never_asked_twice():
    def width(rows):
        groups = group_report(Y, GUESS, LABELS, checked=checked(rows)).by_group
        return (groups["accuracy_high"] - groups["accuracy_low"]).mean()

    rows = pickle.loads(pickle.dumps(group_report(Y, GUESS, LABELS))).rows_to_check(300)
    assert len(set(rows)) == 300 and width(rows) < width(np.arange(300))
    more = group_report(Y, GUESS, LABELS, checked=checked(rows)).rows_to_check(N)
    assert sorted([*rows, *more]) == list(range(N))


def test_with_every_row_checked_the_figures_are_the_true_ones():
    table = group_report(Y, GUESS, LABELS, y_score=SCORE, checked=TRUTH).by_attribute
    own = TRUTH == 1
    rates = [GUESS[value == TRUTH].mean() for value in (0, 1)]
    assert table.iloc[1][["precision", "auc", "calibration"]].tolist() == pytest.approx(
        [
            precision_score(Y[own], GUESS[own]),
            roc_auc_score(Y[own], SCORE[own]),
            (SCORE - Y)[own].mean(),
        ]
    )
    assert table["impact_ratio"].tolist() == pytest.approx(rates / np.max(rates))
    assert table["accuracy_low"].tolist() == pytest.approx([*TRUE.by_attribute["accuracy_low"]])


def test_a_regressors_errors_are_corrected_too():
    y = np.random.default_rng(1).normal(size=(2, N))
    guess = y[0] + y[1] * np.where(TRUTH, 2, 1)
    labels = np.where(np.abs(y[1]) > 1.3, 0, TRUTH)
    true, rows = group_report(y[0], guess, TRUTH), group_report(y[0], guess, labels).rows_to_check()
    report = group_report(y[0], guess, labels, checked=checked(rows))
    assert all(covers(report.by_group, true.by_group, "error"))
    assert report.worst_group_error_as_labeled < report.worst_group_interval[0]


def test_without_a_sample_true_groups_get_no_interval_and_the_report_says_what_to_do():
    x = np.random.default_rng(2).normal(size=(N, 2))
    with pytest.warns(UserWarning, match="cannot be identified"):
        report = group_report(Y, GUESS, LABELS, x, baseline=Y, known=checked(np.arange(5)))
    assert np.isnan([*report.worst_group_interval, *report.by_group["accuracy_low"]]).all()
    assert report.against_baseline["low"].notna().tolist() == [False] * 5 + [True]
    assert report.against_baseline_as_labeled["low"].notna().all()
    assert "accuracy as labelled" in str(report) and "--check 300" in str(report)
    assert (
        json.dumps(report.to_dict(), allow_nan=False) and "Going by the labels" in report.to_html()
    )


def test_the_report_and_the_noise_sentence_ask_for_the_same_number_of_rows():
    with pytest.warns(UserWarning, match="check 300 rows"):
        report = group_report(Y, GUESS, np.arange(N) % 7, SCORE[:, None])
    assert set(re.findall(r"(\d+) rows(?:,| drawn)", str(report))) == {"300"}


@pytest.mark.filterwarnings("error")
def test_the_reports_own_rows_are_taken_as_a_sample_beside_features():
    rows, x = group_report(Y, GUESS, LABELS).rows_to_check(300), SCORE[:, None]
    report = group_report(Y, GUESS, LABELS, x, checked=checked(rows))
    assert report.note.endswith("It is measured on the checked rows.")
    assert report.estimate.attribute_values == (0, 1)


def test_a_checked_column_alone_names_the_groups():
    report = group_report(Y, GUESS, checked=pd.Series(checked(np.arange(300)), name="race"))
    assert report.attribute == "race" and "race=" in report.worst_group


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_runs_summary_has_the_figures_of_its_report(tmp_path, is_numeric):
    y = SCORE * (1 + TRUTH) if is_numeric else Y
    table = {"y": y, "x": SCORE, "site": LABELS, "true": checked(np.arange(0, N, 5))}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    flags = {"data": tmp_path / "a.csv", "target": "y", "attribute": "site", "checked": "true"}
    summary = train(tmp_path / "run", **flags, steps=10)
    figure = "error" if is_numeric else "accuracy"
    assert summary["report"]["basis"] == "checked"
    assert [group[figure] for group in summary["test"]["groups"]] == pytest.approx(
        [group[figure] for group in summary["report"]["by_group"]]
    )


def test_labels_that_were_kept_are_not_called_denoised(tmp_path, capsys):
    pd.DataFrame({"y": Y, "x": SCORE, "site": LABELS}).to_csv(tmp_path / "a.csv", index=False)
    summary = train(tmp_path / "run", data=tmp_path / "a.csv", target="y", attribute="site")
    assert summary["val"]["groups_are"] == summary["test"]["groups_are"] == "as labelled"
    assert "denoised estimate" not in capsys.readouterr().out


def test_rows_that_were_chosen_for_being_hard_are_no_sample():
    hard = np.flatnonzero(LABELS != TRUTH)[:200]
    report = group_report(Y, GUESS, LABELS, known=checked(hard), checked=checked(np.arange(300)))
    plain = group_report(Y, GUESS, LABELS, checked=checked(np.arange(300)))
    pd.testing.assert_frame_equal(report.by_group, plain.by_group)


def test_the_headline_gives_the_groups_own_interval_and_names_its_rivals():
    site = np.repeat(["big", "small", "good"], [1000, 20, 100])
    y, guess = (
        np.zeros(1120),
        np.repeat([1.0, 0.95, 0.1], [1000, 20, 100]) * (-1) ** np.arange(1120),
    )
    report = group_report(
        y + np.arange(1120) / 7, guess + np.arange(1120) / 7, pd.Series(site, name="site")
    )
    low, high = report.by_group.loc["big", ["error_low", "error_high"]]
    assert report.worst_group_interval[0] < low
    assert (
        f"between {low:.4g} and {high:.4g}, and the worst may instead be “site=small”."
        in report.to_html()
    )


def test_answers_come_back_with_the_way_they_were_drawn(tmp_path, capsys):
    table = pd.DataFrame({"y": Y, "guess": GUESS, "site": LABELS, "x": SCORE.round(4)})
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = {"data": tmp_path / "a.csv", "target": "y", "attribute": "site"}
    scored, answers = (
        flags | {"prediction": "guess", "output_dir": tmp_path},
        tmp_path / "answers.csv",
    )
    assert wgdro("evaluate", **scored, check=300) == 0 and (tmp_path / "label.html").exists()
    sheet = pd.read_csv(answers)
    sheet.assign(answer=TRUTH[sheet["row"]]).to_csv(answers, index=False)
    assert "holds answers" in refusal(capsys, "evaluate", **scored, check=10)
    assert wgdro("evaluate", **scored, labels=answers) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    low, high = report["worst_group_interval"]
    assert report["checked_rows"] == 300 and low < TRUE.worst_group_accuracy < high
    summary = train(tmp_path / "run", **flags, drop="guess", labels=answers, steps=10)
    assert summary["identified_by"] != "checked" and summary["report"]["checked_rows"] == 300
    assert summary["report"]["worst_group_accuracy"] == pytest.approx(
        summary["test"]["worst_group_accuracy"]
    )


@pytest.mark.parametrize(("is_memorised", "n_checked"), [(False, 600), (True, 200)])
def test_other_splits_lend_their_checked_rows_unless_memorised(tmp_path, is_memorised, n_checked):
    split = np.repeat(["train", "test"], [4000, 2000])
    guess = np.where((split == "train") & is_memorised, Y, GUESS)
    table = {"y": Y, "guess": guess, "split": split, "site": checked(np.arange(0, N, 10))}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    flags = {"target": "y", "prediction": "guess", "checked": "site", "output_dir": tmp_path}
    assert wgdro("evaluate", data=tmp_path / "a.csv", **flags) == 0
    assert json.loads((tmp_path / "report.json").read_text())["checked_rows"] == n_checked
