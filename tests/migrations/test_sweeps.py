"""Stored sweeps are reported and not run again, and never mixed with runs of changed methods."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from sweeps._cli import main
from tests.migrations.stored import FIXTURES, SECOND, contents
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.groups._estimators import ESTIMATORS
from wgdro_plugin.training import _config

LAUNCH = ["launch", "sweep.toml", "--output_dir", "sweep"]
pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(SECOND / "sweep", tmp_path / "sweep")
    for name in ("sweep.toml", "people.csv"):
        shutil.copy(SECOND / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "sweep"


def listed(capsys, *flags):
    assert main([*LAUNCH, "--dry_run", *flags]) == 0
    return capsys.readouterr().out.splitlines()[-1].partition(". ")[0]


def interrupt(sweep, algorithm):
    run = min(sweep.glob(f"runs/{algorithm}-*"))
    (run / "summary.json").unlink()
    return run


def test_a_finished_sweep_is_not_run_again_and_gives_its_figures(stored, monkeypatch, capsys):
    monkeypatch.setattr(ESTIMATORS["em"], "revision", 99)
    before = contents(stored / "runs")
    assert main(LAUNCH) == 0
    assert contents(stored / "runs") == before
    now, then = (pd.read_csv(folder / "report.csv") for folder in (stored, SECOND / "sweep"))
    columns = ["dataset", "method", "metric", "mean", "seeds"]
    pd.testing.assert_frame_equal(now[columns], then[columns])
    assert listed(capsys) == "8 runs, 0 to run"  # by the plan that this launch wrote


def test_a_new_setting_leaves_stored_runs_their_identity(stored, monkeypatch, capsys):
    added = replace(_config.N_COMPONENTS, name="added", default=3)
    monkeypatch.setattr(_config, "TRAINING_SETTINGS", (*_config.TRAINING_SETTINGS, added))
    assert listed(capsys) == "8 runs, 0 to run"


def test_runs_that_the_last_plan_left_out_are_found_again(stored, capsys):
    plan = json.loads((stored / "sweep.json").read_text())
    (stored / "sweep.json").write_text(json.dumps(plan | {"runs": plan["runs"][:2]}))
    assert listed(capsys) == "8 runs, 0 to run"


def test_other_settings_or_data_get_runs_of_their_own(stored, capsys):
    assert listed(capsys, "--steps", "7") == "8 runs, 8 to run"
    pd.read_csv("people.csv").head(290).to_csv("people.csv", index=False)
    assert listed(capsys) == "8 runs, 8 to run"


@pytest.mark.parametrize("change", ["algorithm", "scoring", "reading"])
def test_an_unfinished_sweep_is_left_alone_after_a_change(stored, monkeypatch, capsys, change):
    monkeypatch.setattr(ESTIMATORS["em"], "revision", 99 if change == "scoring" else 1)
    interrupt(stored, "ERM")
    if change == "algorithm":
        monkeypatch.setattr(ALGORITHMS["ERM"], "revision", 99)
    elif change == "reading":
        monkeypatch.setattr(Dataset, "fingerprint", lambda self: "other")
    before = contents(stored)
    assert main(LAUNCH) == 2
    assert "cannot be continued" in capsys.readouterr().err
    assert contents(stored) == before


def test_an_unfinished_sweep_goes_on_where_nothing_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SECOND / "features_sweep", tmp_path / "copy"))
    run = interrupt(tmp_path / "copy" / "sweep", "GroupDRO")
    assert main(LAUNCH) == 0
    assert len(list(run.parent.iterdir())) == 2
    then = SECOND / "features_sweep" / "sweep" / "runs" / run.name
    now, before = (json.loads((folder / "summary.json").read_text()) for folder in (run, then))
    assert now["test"]["worst_group_accuracy"] == before["test"]["worst_group_accuracy"]


def test_a_search_keeps_its_draws_but_does_not_mix_rules(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "sweeps" / "search", tmp_path / "copy"))
    assert listed(capsys) == "3 runs, 0 to run"  # although the default ranges have changed
    interrupt(tmp_path / "copy" / "sweep", "GroupDRO")
    assert main(LAUNCH) == 2
    assert "the rule for small groups has changed" in capsys.readouterr().err


def test_a_report_on_single_runs_keeps_revisions_apart(stored, capsys):
    for path in stored.glob("runs/ERM-*seed1*/summary.json"):
        summary = json.loads(path.read_text()) | {"format": 2, "revisions": {"ERM": 2}}
        path.write_text(json.dumps(summary))
    assert main(["report", str(stored / "runs")]) == 0
    cells = pd.read_csv(stored / "runs" / "report.csv", dtype=str)
    assert set(cells.query("method.str.startswith('ERM')")["seeds"]) == {"0", "1"}
    assert set(cells.query("method == 'WGDRO_EM'")["seeds"]) == {"0 1"}


def test_changed_answers_do_not_get_the_old_results(stored, capsys):
    answers = pd.read_csv(SECOND / "answers.csv", dtype=str, keep_default_na=False)
    answers.to_csv("answers.csv", index=False)
    settings = 'data = "people.csv"\ntarget = "outcome"\nlabels = "answers.csv"\nsteps = 2\n'
    drop = 'drop = ["price", "site", "shift", "coin", "guess"]\nalgorithm = "ERM"'
    (stored.parent / "sweep.toml").write_text(settings + drop)
    assert main(LAUNCH) == 0
    assert listed(capsys) == "1 runs, 0 to run"
    answers.head(20).to_csv("answers.csv", index=False)
    assert main(LAUNCH) == 2
    assert "an image or an answer has changed" in capsys.readouterr().err
