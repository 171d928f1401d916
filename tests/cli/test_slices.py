"""`wgdro evaluate` without an attribute, and `wgdro retrain` on what it found."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from wgdro_plugin.cli import main

EVALUATE = ["evaluate", "--data", "rows.csv", "--target", "y"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slices():
    return json.loads(Path("evaluation/slices.json").read_text())["slices"]


def printed_command(capsys):
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "wgdro retrain" in line]
    return shlex.split(line)[1:]


def newest_comparison():
    files = Path("evaluation/slice_1").glob("run_*/comparison.csv")
    return pd.read_csv(max(files, key=lambda file: file.stat().st_mtime_ns))


def clinic(n=2000):
    """The model calls every old patient in the south well."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(20, 80, n), "marker": rng.normal(size=n).round(2)})
    rows["site"] = rng.choice(["north", "<b>south</b>", "east"], n)
    is_special = (rows["age"] > 60) & (rows["site"] == "<b>south</b>")
    rows["y"] = np.where(rows["marker"] > 0, "ill", "well")
    return rows.assign(prediction=rows["y"].mask(is_special, "well"))


def test_a_rule_is_trained_on_at_once_and_compared_on_rows_that_no_step_saw(capsys):
    (rows := clinic()).to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0
    command, (found,) = printed_command(capsys), slices()
    assert "age > 6" in found["description"] and "site = <b>south</b>" in found["description"]
    page = Path("evaluation/slices.html").read_text()
    assert "site = &lt;b&gt;south" in page and "<b>south" not in page
    assert main(command) == 0
    compared, data = newest_comparison(), pd.read_parquet("evaluation/slice_1/data.parquet")
    assert f"{len(compared)} rows that neither step saw" in capsys.readouterr().out
    assert "prediction" not in data and set(data["split"][compared["row"]]) == {"test"}
    assert compared["first_model"].tolist() == rows["prediction"][compared["row"]].tolist()
    inside = compared[compared["slice"] == "1"]
    assert (
        (inside["new_model"] == "ill").mean() > 0.9 > 0.1 > (inside["first_model"] == "ill").mean()
    )

    rows.loc[compared["row"], "prediction"] = "well"  # the search does not read these
    rows.to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0 and slices() == [found]


def test_a_direction_is_confirmed_on_training_rows_and_the_worst_group_gains(capsys):
    rng, n = np.random.default_rng(0), 3000
    y, split = rng.integers(0, 2, n), np.repeat(["train", "test"], n // 2)
    place = np.where(rng.random(n) < np.where(split == "train", 0.07, 0.3), 1 - y, y)
    x = rng.normal(size=(n, 110)) + np.hstack(
        [np.outer(y, [1.2] * 10), np.outer(place, [0.7] * 100)]
    )
    rows = pd.DataFrame(x.round(3)).add_prefix("x").assign(y=y, split=split)
    rows.assign(prediction=(x.sum(1) > 41).astype(int)).to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0
    assert main([*printed_command(capsys), "--values", "same", "other"]) == 0
    again = printed_command(capsys)
    sheet = pd.read_csv("evaluation/slice_1/answers.csv")
    assert len(sheet) == 100 and set(split[sheet["row"]]) == {"train"}
    is_same = place[sheet["row"]] == np.median(place[slices()[0]["rows"]])
    sheet.assign(answer=np.where(is_same, "same", "other")).to_csv(again[-1], index=False)
    assert main(again) == 0
    assert "guesses" not in capsys.readouterr().out
    compared = newest_comparison()
    hits = compared[["first_model", "new_model"]].eq(compared["target"], axis=0)
    before, after = hits.groupby([compared["target"], place[compared["row"]]]).mean().min()
    assert before < 0.2 and after > 0.8


def test_images_are_shown_beside_the_rest_and_named_by_a_model(tiny_backbone, monkeypatch):
    rng, n = np.random.default_rng(0), 240
    is_dark = np.arange(n) % 6 == 0
    for row in range(n):
        pixels = rng.integers(0, 30, (16, 16, 3)) + (0 if is_dark[row] else 200)
        Image.fromarray(pixels.astype(np.uint8)).save(f"{row}.png")
    y = np.where(np.arange(n) < 230, "cat", "dog")
    rows = {"file": [f"{row}.png" for row in range(n)], "prediction": np.where(is_dark, "dog", y)}
    pd.DataFrame(rows).assign(y=y).to_csv("rows.csv", index=False)

    class SeesBrightness:
        def __init__(self, name):
            pass

        def of_images(self, images, like):
            return np.array([[np.mean(Image.open(path)) - 100, 1] for path in images.items])

        def of_texts(self, texts):
            return np.array([[-(text == "a dark photo"), 1] for text in texts], float)

    monkeypatch.setattr("wgdro_plugin.backbones._zero_shot.ImageTextModel", SeesBrightness)
    images = ["--image_column", "file", "--backbone", str(tiny_backbone)]
    assert main([*EVALUATE, *images, "--zero_shot_model", "any"]) == 0
    (found,) = slices()
    assert found["description"] == 'y=cat, like "a dark photo"'
    assert is_dark[found["rows"]].mean() > 0.8
    assert Path("evaluation/slices.html").read_text().count("<img") == 12


def test_texts_need_no_backbone():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice([*(f"word{i}" for i in range(40)), "not"], 6)) for _ in range(900)]
    y = rng.integers(0, 2, len(texts))
    rows = pd.DataFrame({"review": texts, "y": y, "prediction": y | ["not" in t for t in texts]})
    rows.to_csv("rows.csv", index=False)
    assert main([*EVALUATE, "--text_column", "review"]) == 0
    assert [found["description"] for found in slices()] == ['y=0, has "not"']


def test_a_numeric_target_goes_through_the_loop(capsys):
    rows = clinic(1200).assign(prediction=lambda rows: 10 * rows["marker"])
    noise = np.random.default_rng(0).normal(size=len(rows))
    rows.assign(y=rows["prediction"] + noise + 20 * (rows["age"] > 69)).to_csv(
        "rows.csv", index=False
    )
    assert main(EVALUATE) == 0
    assert (slices()[0]["description"], slices()[0]["accuracy"]) == ("age > 69", None)
    assert main(printed_command(capsys)) == 0
    inside = newest_comparison().query("slice == '1'")
    assert (inside["new_model"] - inside["target"]).abs().mean() < 5


def test_outdated_slices_are_removed_and_the_report_stands_without_any(capsys):
    (rows := clinic()).to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0 and slices()
    assert main([*EVALUATE, "--attribute", "site", "--test_groups", "given"]) == 0
    assert not list(Path("evaluation").glob("slices.*"))
    rows.assign(patient=np.arange(len(rows)) // 2).to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0
    assert "No slices were sought: column 'patient'" in capsys.readouterr().out


def test_retraining_refuses_what_would_mislead_or_lose_files(capsys):
    def error(*words):
        assert main(["retrain", *words])
        return capsys.readouterr().err

    assert "there is no evaluation/slices.json" in error()
    (rows := clinic()).to_csv("rows.csv", index=False)
    assert main(EVALUATE) == 0
    assert "has no slice 2" in error("--slice", "2")
    assert "needs no answers" in error("--values", "a", "b")
    assert "--target comes from the evaluation" in error("--target", "age")
    assert "holds other files" in error("--output_dir", ".")
    rows[::-1].to_csv("rows.csv", index=False)
    assert "no longer gives the slices" in error()
