"""What a release stored opens in every later one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.migrations.stored import contents
from tests.synthetic import refusal, train, wgdro
from wgdro_plugin.backbones._feature_cache import _folder, _stored
from wgdro_plugin.backbones._inputs import Texts

FLAGS = {"target": "outcome", "attribute": "site", "steps": 6, "weight_decay": 0.3}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format_1", tmp_path / "stored")


def test_a_finished_run_predicts_as_it_did_and_is_not_redone(stored, capsys):
    data, output = stored / "people.csv", stored / "new.csv"
    assert wgdro("predict", run_dir=stored / "finished", data=data, output=output) == 0
    before = pd.read_csv(stored / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output)[before.columns], before)
    train(stored / "finished", data=data, **FLAGS)
    assert "already complete" in capsys.readouterr().out


def test_a_run_interrupted_after_the_two_stage_em_is_left_as_it_is(stored, capsys):
    run, data = stored / "interrupted", stored / "people.csv"
    before = contents(run)
    assert "EM has changed since" in refusal(capsys, "train", output_dir=run, data=data, **FLAGS)
    assert contents(run) == before


def test_a_features_file_keeps_its_labels_and_their_standing(stored):
    summary = train(stored / "run", data=stored / "features.npz", steps=2)
    assert summary["attribute_values"] == ["north", "south"]
    assert summary["test"]["groups_are"] == "denoised estimate"


def test_the_feature_cache_is_found_again(stored, monkeypatch):
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(stored / "cache"))
    texts = Texts(["three", "one"])
    found = _stored(_folder("letters", {"name": "letters"}), set(texts.digests()))
    assert [found[digest].tolist() for digest in texts.digests()] == [[5], [3]]


COPIES = {"target": "y", "attribute": "site", "decimal": ",", "drop": "share"}
COPIES |= {"algorithm": "GroupDRO", "steps": 6, "weight_decay": 0.3}


def test_a_run_that_stored_no_reading_predicts_with_its_flags(stored):
    folder, output = stored / "copies", stored / "new.csv"
    assert wgdro("predict", run_dir=folder / "run", data=folder / "t.tsv", output=output) == 0
    before = pd.read_csv(folder / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output)[before.columns], before)


def test_a_run_that_split_copies_is_complete_but_cannot_be_continued(stored, caplog, capsys):
    run, data = stored / "copies" / "run", stored / "copies" / "t.tsv"
    finished = json.loads((run / "summary.json").read_text())
    assert train(run, data=data, **COPIES) == finished
    assert "It read the data otherwise" in caplog.text
    (run / "summary.json").unlink()
    before = contents(run)
    assert "read it otherwise" in refusal(capsys, "train", output_dir=run, data=data, **COPIES)
    assert contents(run) == before


@pytest.mark.parametrize("content", ["{", "[]", '{"format": 1}'])
def test_the_cure_for_a_damaged_configuration_works(stored, capsys, content):
    run, flags = stored / "finished", {"data": stored / "people.csv", **FLAGS}
    (run / "config.json").write_text(content)
    assert f"delete all of {run}" in refusal(capsys, "train", output_dir=run, **flags)
    shutil.rmtree(run)
    assert train(run, **flags)["test"]["count"] == 32
