"""A command replaces only its own kind of output, and files of one result change together."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from sweeps._cli import main as sweeps
from tests.synthetic import people, refusal, train, wgdro
from trees._cli import main as trees
from wgdro_plugin import _overwriting
from wgdro_plugin._errors import InputError
from wgdro_plugin._files import remove_file, write_text, written_together

COLUMNS = {"target": "outcome", "attribute": "site"}
STORED = Path(__file__).parents[1] / "fixtures" / "bb89119"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    people(300).to_csv(folder / "a.csv", index=False)
    people(300).assign(prediction=lambda t: t["outcome"]).to_csv(folder / "b.csv", index=False)
    train(folder / "run", data=folder / "a.csv", steps=3, **COLUMNS)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def flags_of(command, folder):
    if command == "label":
        return {"data": folder / "a.csv", "target": "outcome", "n": 5}
    return {"data": folder / ("b.csv" if command == "evaluate" else "a.csv"), **COLUMNS}


@pytest.mark.parametrize("name", ["a.csv", "b.csv", "run/summary.json", "run"])
def test_predict_replaces_no_other_file(folder, tmp_path, capsys, name):
    before, new = contents(folder), shutil.copy(folder / "a.csv", tmp_path)
    said = refusal(capsys, "predict", run_dir=folder / "run", data=new, output=folder / name)
    assert "--output" in said
    assert contents(folder) == before


def test_predictions_are_replaced_until_the_user_adds_to_them(folder, tmp_path, capsys):
    output = Path(shutil.copy(STORED / "runs" / "linear" / "predictions.csv", tmp_path))
    flags = {"run_dir": folder / "run", "data": folder / "a.csv", "output": output}
    assert wgdro("predict", keep="job", **flags) == wgdro("predict", **flags) == 0
    output.write_text(output.read_text().replace("\n", ",notes\n"))
    assert "no output of `wgdro predict`" in refusal(capsys, "predict", **flags)


def test_embed_replaces_only_a_features_file(tmp_path, capsys, tiny_backbone):
    from PIL import Image

    (tmp_path / "photos").mkdir()
    Image.new("RGB", (32, 32)).save(tmp_path / "photos" / "a.png")
    flags = {"data": tmp_path / "photos", "backbone": tiny_backbone, "output": tmp_path / "a.npz"}
    assert wgdro("embed", **flags) == wgdro("embed", **flags) == 0
    np.savez(tmp_path / "a.npz", x=np.eye(2))
    assert "no output of `wgdro embed`" in refusal(capsys, "embed", **flags)


@pytest.mark.parametrize("command", ["evaluate", "audit", "label"])
def test_a_command_replaces_its_own_files_and_none_of_the_users(folder, tmp_path, capsys, command):
    flags = flags_of(command, folder) | {"output_dir": tmp_path}
    assert wgdro(command, **flags) == wgdro(command, **flags) == 0
    for path, own in contents(tmp_path).items():
        path.write_text("my,own\n1,2\n")
        wgdro(command, **flags)
        assert path.read_text() == "my,own\n1,2\n"
        path.write_bytes(own)


def test_the_reports_of_a_run_an_evaluation_and_a_sweep_are_three_kinds(folder, tmp_path, capsys):
    before, flags = contents(folder), flags_of("evaluate", folder)
    assert "report.html exists" in refusal(capsys, "evaluate", output_dir=folder / "run", **flags)
    assert sweeps(["report", str(folder), "--output_dir", str(folder / "run")]) == 2
    assert contents(folder) == before
    assert wgdro("evaluate", output_dir=tmp_path, **flags) == 0
    flags = flags_of("train", folder)
    assert "report.html exists" in refusal(capsys, "train", output_dir=tmp_path, **flags)


def test_the_demo_and_a_sweep_keep_a_users_figures(folder, tmp_path, capsys):
    (tmp_path / "figures").mkdir()
    for name in ("demo.png", "figures/noise.png"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert "demo.png exists" in refusal(capsys, "demo", output_dir=tmp_path)
    assert sweeps(["report", str(folder), "--output_dir", str(tmp_path)]) == 2
    assert contents(tmp_path) == before


def test_the_trees_keep_other_files(folder, capsys):
    before, data = contents(folder), str(folder / "a.csv")
    other, model = ["--output", str(folder / "b.csv")], "RegretTreeClassifier.npz"
    assert trees(["fit", data, "--target", "outcome", *other]) == 2
    assert trees(["predict", str(STORED / "trees" / model), data, *other]) == 2
    assert capsys.readouterr().err.count("is no output of") == 2
    assert contents(folder) == before


def test_stored_outputs_count_as_their_commands_own():
    _overwriting.check_folder(STORED / "reports" / "site", "wgdro evaluate")
    _overwriting.check_folder(STORED / "audits" / "site", "wgdro audit")
    _overwriting.check_folder(STORED / "sweep", "sweeps report")
    assert _overwriting.is_tree_model(STORED / "trees" / "RegretTreeClassifier.npz")
    assert _overwriting.is_predictions(STORED / "runs" / "regression" / "predictions.csv")


@pytest.mark.parametrize("command", ["evaluate", "audit", "label"])
def test_a_disk_that_fills_leaves_all_the_old_files(folder, tmp_path, capsys, monkeypatch, command):
    flags = flags_of(command, folder) | {"output_dir": tmp_path}
    assert wgdro(command, **flags) == 0
    before = contents(tmp_path)
    room = iter(range(len(before) - 1))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    changed = {"n": 9} if command == "label" else {"noise_rate": 0.4}
    capsys.readouterr()
    assert wgdro(command, **flags | changed) == 2
    assert "earlier results are intact" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert not list(tmp_path.glob("*.partial"))


def test_nothing_is_removed_or_replaced_if_a_later_file_cannot_be_written(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in "ab":
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="it is a folder"), written_together():
        remove_file(tmp_path / "a")
        write_text(tmp_path / "b", "new")
        write_text(tmp_path / "folder", "new")
    assert list(contents(tmp_path).values()) == [b"old", b"old"]
