"""`wgdro label`, and the answers in `train`, `audit` and `evaluate`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.synthetic import flipped, image_table, refusal, shortcut, train, wgdro
from tests.wilds_folders import save_text_backbone
from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

SITES = np.array(["north", "south"])


def sheet_of(folder):
    return pd.read_csv(folder / "answers.csv", dtype=str, keep_default_na=False)


def fill(folder, truth):
    sheet = sheet_of(folder)
    sheet["answer"] = truth[sheet["row"].astype(int)]
    sheet.to_csv(folder / "answers.csv", index=False)
    return folder / "answers.csv"


def loaded(**flags):
    return load_dataset(resolve_config({name: str(value) for name, value in flags.items()}))


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """A table without its attribute, that attribute, and a folder of 60 answers."""
    folder, (x, y, attribute) = tmp_path_factory.mktemp("labels"), shortcut(1200)
    table = pd.DataFrame(x).add_prefix("x").rename(columns={"x5": "answer", "x6": "=row"})
    table = table.assign(outcome=y, split=np.repeat(["train", "val", "test"], [700, 200, 300]))
    table.to_csv(folder / "data.csv", index=False)
    assert wgdro("label", data=folder / "data.csv", target="outcome", n=60, output_dir=folder) == 0
    fill(folder, SITES[attribute])
    return folder, table, SITES[attribute]


@pytest.fixture
def case(answered, tmp_path):
    folder, table, truth = answered
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    flags = {"data": tmp_path / "data.csv", "target": "outcome", "labels": tmp_path / "answers.csv"}
    return flags, table, truth


def test_answers_train_a_model_and_leave_the_data_alone(case, tmp_path):
    flags, _, truth = case
    before = flags["data"].read_bytes()
    summary = train(tmp_path / "run", steps=30, **flags)
    assert flags["data"].read_bytes() == before
    assert sheet_of(tmp_path)["row"].astype(int).max() < 700  # only training rows are asked
    assert summary["attribute_values"] == ["north", "south"]
    assert summary["estimated_noise_rate"] is None
    assert "60 confirmed answers are trusted" in summary["note"]
    assert summary["test"]["groups_are"] == "denoised estimate"
    found = np.load(tmp_path / "run" / "memberships.npz")["train"].argmax(1)
    assert (SITES[found % 2] == truth[:700]).mean() > 0.98


def test_evaluate_learns_from_answers_outside_the_scored_split(case, tmp_path, capsys):
    flags, table, truth = case
    guess = (truth == "south").astype(int)  # a model that reads the shortcut alone
    table.assign(guess=guess).to_csv(flags["data"], index=False)
    capsys.readouterr()
    more = {"prediction": "guess", "split": "test", "json": True, "output_dir": tmp_path}
    assert wgdro("evaluate", **flags, **more) == 0
    report = json.loads(capsys.readouterr().out)
    accuracies = [group["accuracy"] for group in report["by_group"]]
    assert accuracies == pytest.approx([1, 0, 0, 1], abs=0.1)
    assert sum(group["rows"] for group in report["by_group"]) == pytest.approx(300)


def test_a_second_round_keeps_the_first_and_no_round_overwrites_answers(case, tmp_path, capsys):
    flags, _, _ = case
    first, without = sheet_of(tmp_path), {"data": flags["data"], "target": "outcome"}
    assert "holds answers" in refusal(capsys, "label", output_dir=tmp_path, **without)
    assert wgdro("label", n=20, output_dir=tmp_path, **flags) == 0
    second = sheet_of(tmp_path)
    assert set(second.pop("possible_answers")) == {" | ".join(first["answer"].unique())}
    pd.testing.assert_frame_equal(second[:60], first.drop(columns="possible_answers"))
    assert (second["row"].nunique(), set(second["answer"][60:])) == (80, {""})


@pytest.mark.parametrize("change", ["cell", "class", "shifted", "shorter"])
def test_answers_whose_rows_changed_are_named(case, tmp_path, capsys, change):
    flags, table, _ = case
    rows = sheet_of(tmp_path)["row"].astype(int)
    row = {"shorter": rows.max()}.get(change, rows[0])
    changed = {
        "cell": table.assign(answer=table["answer"].mask(table.index == row, 7)),
        "class": table.assign(outcome=table["outcome"] ^ (table.index == row)),
        "shifted": table[1:],
        "shorter": table[:row],
    }
    changed[change].to_csv(flags["data"], index=False)
    line = refusal(capsys, "audit", output_dir=tmp_path / "audit", **flags)
    assert f"no longer match their rows: row {row} " in line


def test_files_that_a_spreadsheet_saved_again_still_match(case, tmp_path):
    flags, table, _ = case
    expected = loaded(**flags).attribute
    table.iloc[:, ::-1].assign(new=1).to_csv(
        flags["data"], index=False, sep=";", decimal=",", float_format="%.15g"
    )
    sheet = sheet_of(tmp_path).assign(notes="sure")[::-1]
    sheet.loc[::7, "answer"] = " " + sheet["answer"].str.upper()
    sheet.to_csv(flags["labels"], index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    assert (loaded(**flags).attribute == expected).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s.assign(answer=""), "no answer yet"),
        (lambda s: s.drop(columns="check"), "no column 'check'"),
        (lambda s: s.assign(check="w2-0-0"), "upgrade wgdro"),
        (lambda s: s.assign(check=""), "line 2 is blank"),
        (lambda s: s.assign(row="-1"), "not a row number"),
        (lambda s: pd.concat([s, s.assign(answer="north")]), "two different answers"),
    ],
)
def test_bad_answers_are_refused(case, tmp_path, spoil, cause):
    flags, _, _ = case
    spoil(sheet_of(tmp_path)).to_csv(flags["labels"], index=False)
    with pytest.raises(ValueError, match=cause):
        loaded(**flags)


def test_the_audits_corrections_are_trusted_and_leave_its_rate_alone(case, tmp_path):
    flags, table, truth = case
    noisy = SITES[flipped((truth == "south").astype(int), 0.2)]
    table.assign(site=noisy).to_csv(flags["data"], index=False)
    folder, flags = tmp_path / "audit", {"data": flags["data"], "target": "outcome"}

    def audit(**more):
        assert wgdro("audit", attribute="site", output_dir=folder, **flags, **more) == 0
        rate = json.loads((folder / "audit.json").read_text())["estimated_noise_rate"]
        return rate, pd.read_csv(folder / "wrong_labels.csv", index_col="row")

    rate, _ = audit()
    rows = sheet_of(folder).query("given != ''")["row"].astype(int).to_numpy()
    assert (noisy != truth)[rows].mean() > 0.95
    stubborn = np.where(np.arange(len(truth)) == rows[0], noisy, truth)
    answers = fill(folder, stubborn).read_bytes()
    audit()
    assert (folder / "answers.csv").read_bytes() == answers
    again, suspects = audit(labels=folder / "answers.csv")
    assert again == pytest.approx(rate, abs=0.005)
    assert (suspects.loc[rows, "probability_wrong"] == 0).all()
    assert (suspects.loc[rows, "given"] == stubborn[rows]).all()


def test_a_features_file_keeps_its_true_test_groups(features_file, tmp_path):
    flags = {"data": features_file, "labeled_fraction": 0, "hide_val_labels": True}
    assert wgdro("label", n=60, output_dir=tmp_path, **flags) == 0
    labels = fill(tmp_path, np.load(features_file)["attribute"])
    summary = train(tmp_path / "run", labels=labels, steps=30, **flags)
    assert summary["test"]["groups_are"] == "true"
    assert summary["test"]["worst_group_accuracy"] > 0.8


def test_words_answer_for_images_which_may_move_but_not_change(
    tmp_path, tiny_backbone, monkeypatch, capsys
):
    def captions(self, texts):
        assert texts == ["a photo of a dark room", "a photo of a blue sky"]
        return np.eye(2)

    def bluer(self, images, like):
        return np.eye(2)[[int(path[-7:-4]) // 2 % 2 for path in images.items]]

    monkeypatch.setattr(ImageTextModel, "of_images", bluer)
    monkeypatch.setattr(ImageTextModel, "of_texts", captions)
    table = pd.read_csv(path := image_table(tmp_path))
    flags = {"data": path, "target": "kind", "image_column": "file", "backbone": tiny_backbone}
    words = {"describe": ["a dark room", "blue = a blue sky"], "output_dir": tmp_path, "n": 24}
    assert "--zero_shot_model google/siglip" in refusal(capsys, "label", **flags, **words)
    assert wgdro("label", zero_shot_model="some/clip", **flags, **words) == 0
    assert "model-labelled by some/clip" in capsys.readouterr().out
    sheet, flags["labels"] = sheet_of(tmp_path), tmp_path / "answers.csv"
    assert (set(sheet["answer"]), set(sheet["model_answer"])) == ({""}, {"a dark room", "blue"})
    (tmp_path / "images").rename(tmp_path / "moved")
    table.assign(file=table["file"].str.replace("images", "moved")).to_csv(path, index=False)
    summary = train(tmp_path / "run", steps=10, **flags)
    assert "24 answers are model-labelled, and count as noisy" in summary["note"]
    assert summary["identifiable"] is False
    first, second = (tmp_path / name.replace("images", "moved") for name in sheet["file"][:2])
    shutil.copy(second, first)
    assert sheet["file"][0] in refusal(capsys, "train", output_dir=tmp_path / "other", **flags)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"values": ["land,water"]}, "two values or more"),
        ({"values": ["NA", "EU"]}, "read as a missing value"),
        ({"describe": ["a forest", "A forest"]}, "stands twice"),
        ({"describe": ["a forest", "a lake"]}, "needs images or text"),
        ({"zero_shot_model": "clip"}, "applies only with describe"),
    ],
)
def test_bad_questions_are_refused(case, tmp_path, capsys, more, cause):
    flags = {"data": case[0]["data"], "target": "outcome", "output_dir": tmp_path / "new"}
    assert cause in refusal(capsys, "label", **flags, **more)


@pytest.mark.slow
def test_a_text_encoder_answers_and_cannot_read_images(tmp_path, tiny_backbone, capsys):
    place, encoder = SITES[np.arange(40) // 2 % 2], save_text_backbone(tmp_path / "encoder")
    notes = [f"{word} {word} {word} {number}" for number, word in enumerate(place)]
    table = pd.DataFrame({"note": notes, "kind": np.arange(40) % 2})
    table.to_csv(tmp_path / "notes.csv", index=False)
    flags = {"target": "kind", "describe": ["north=north north", "south=south south"]}
    text = {"data": tmp_path / "notes.csv", "text_column": "note", "backbone": encoder}
    assert wgdro("label", output_dir=tmp_path, **flags, **text) == 0
    sheet = sheet_of(tmp_path)
    assert (sheet["model_answer"] == place[sheet["row"].astype(int)]).all()
    images = {"data": image_table(tmp_path), "image_column": "file", "backbone": tiny_backbone}
    line = refusal(capsys, "label", output_dir=tmp_path, zero_shot_model=encoder, **flags, **images)
    assert "does not match images to words" in line
