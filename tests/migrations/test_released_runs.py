"""Stored runs open, predict and count as complete; unfinished ones go on as they began."""

import json
import os
import shutil

import pandas as pd
import pytest

from tests.migrations.stored import FIRST, SECOND, contents
from tests.synthetic import refusal, train, wgdro
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.cli import main
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._summary import read_summary

COMMANDS = json.loads((SECOND / "commands.json").read_text())
# As the release gave them, undisturbed.
LAST_LOSS = {"JTT": 0.5540300, "ARL": 0.3732844, "W2D": 0.6016147}
BASELINE = {"data": FIRST / "features.npz", "steps": 6, "weight_decay": 0.3}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SECOND, tmp_path / "stored"))
    return tmp_path / "stored"


def repeat(name, folder, *more):
    return main(["train", *COMMANDS[name].split(), "--output_dir", f"{folder}/{name}", *more])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_finished_run_predicts_as_it_did_and_is_not_run_again(stored, capsys, name):
    run = stored / "runs" / name
    before = contents(run)
    assert wgdro("predict", run_dir=run, data="people.csv", output="new.csv") == 0
    expected = pd.read_csv(run / "predictions.csv")["prediction"]
    pd.testing.assert_series_equal(pd.read_csv("new.csv")["prediction"].head(40), expected)
    assert repeat(name, "runs") == 0
    assert "already complete" in capsys.readouterr().out
    assert contents(run) == before


@pytest.mark.parametrize("more", [["--seed", "1"], ["--noise_model", "instance"], ["--lr", "1"]])
def test_another_command_is_not_taken_for_a_stored_run(stored, capsys, more):
    assert repeat("linear", "runs", *more) == 2
    assert f"another configuration: {more[0][2:]} is" in capsys.readouterr().err


@pytest.mark.parametrize("edit", [lambda t: t.head(290), lambda t: t.assign(x0=t.x0 * 2)])
def test_changed_data_is_not_taken_for_that_of_a_stored_run(stored, capsys, edit):
    edit(pd.read_csv("people.csv")).to_csv("people.csv", index=False)
    assert repeat("linear", "runs") == 2
    assert "the data changed" in capsys.readouterr().err


@pytest.mark.parametrize("is_touched", [False, True])
def test_a_file_that_is_read_otherwise_now_must_not_have_been_touched(
    stored, monkeypatch, caplog, is_touched
):
    monkeypatch.setattr(Dataset, "fingerprint", lambda self: "read otherwise")
    run, data = stored / "runs" / "linear", stored / "people.csv"
    summary = json.loads((run / "summary.json").read_text())
    summary["config"]["data"] = str(data)
    (run / "summary.json").write_text(json.dumps(summary))
    os.utime(run / "config.json", (0, data.stat().st_ctime + (-9 if is_touched else 9)))
    assert repeat("linear", "runs") == (2 if is_touched else 0)
    assert ("It read the data otherwise" in caplog.text) != is_touched


def test_a_run_says_which_defaults_it_keeps(stored, caplog):
    assert repeat("hold_out", "runs") == 0
    assert "keeps the defaults that it began with: selection=average, groups=domain" in caplog.text


def test_an_unfinished_run_ends_as_in_the_release(stored):
    assert repeat("group_dro", "unfinished") == 0
    now, then = (
        read_summary(stored / f / "group_dro/summary.json") for f in ("unfinished", "runs")
    )
    assert now["selection"]["score"] == pytest.approx(then["selection"]["score"])
    assert now["test"]["average_accuracy"] == then["test"]["average_accuracy"]


@pytest.mark.parametrize("name", ["linear", "boosted"])
def test_a_changed_method_stops_only_the_unfinished_run(stored, monkeypatch, capsys, name):
    monkeypatch.setattr(ALGORITHMS["WGDRO_EM"], "revision", 99)
    before = contents(stored / "unfinished")
    assert repeat(name, "unfinished") == 2
    assert "cannot be continued" in capsys.readouterr().err
    assert contents(stored / "unfinished") == before
    assert repeat(name, "runs") == 0


@pytest.mark.parametrize("algorithm", LAST_LOSS)
def test_an_interrupted_baseline_keeps_the_defaults_that_it_began_with(tmp_path, algorithm):
    folder = shutil.copytree(FIRST / "baselines" / algorithm, tmp_path / "run")
    train(folder, algorithm=algorithm, **BASELINE)
    last = json.loads((folder / "results.jsonl").read_text().splitlines()[-1])
    assert last["train_loss"] == pytest.approx(LAST_LOSS[algorithm], rel=1e-4)


def test_lff_without_its_moving_average_is_not_continued(tmp_path, capsys):
    folder = shutil.copytree(FIRST / "baselines" / "LfF", tmp_path / "run")
    before = contents(folder)
    said = refusal(capsys, "train", output_dir=folder, algorithm="LfF", **BASELINE)
    assert "LfF has changed since" in said
    assert contents(folder) == before


@pytest.mark.parametrize(
    "file", ["runs/unknown_rate/summary.json", "audits/unknown_rate/audit.json"]
)
def test_a_rate_that_was_not_identifiable_opens_as_unknown(file):
    assert json.loads((SECOND / file).read_text())["estimated_noise_rate"] == 0.0
    assert read_summary(SECOND / file)["estimated_noise_rate"] is None


def test_only_the_unknown_one_of_several_rates_is_blanked():
    run = RunFolder(SECOND / "runs" / "several")
    for figures in (read_summary(run.summary_file), run.load_groups()["figures"]):
        assert figures["by_attribute"]["coin"]["estimated_noise_rate"] is None
        assert figures["by_attribute"]["site"]["estimated_noise_rate"] > 0.1
