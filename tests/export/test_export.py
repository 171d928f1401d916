"""Exported models on ONNX Runtime, fed as the docs say, beside `wgdro predict`."""

import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

from tests.synthetic import image_table, people, prices, refusal, train, wgdro
from wgdro_plugin.export import _run
from wgdro_plugin.export._graph import STRING, Graph
from wgdro_plugin.export._spellings import pattern_of
from wgdro_plugin.tables import label_key

FIXTURES = Path(__file__).parents[1] / "fixtures"
COLUMNS = {"data": "data.csv", "target": "outcome", "attribute": "site"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(run="run", **flags):
    assert wgdro("export", run_dir=run, **flags) == 0
    return onnxruntime.InferenceSession("model.onnx")


def cells(session, path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return {
        own.name: table[own.name].to_numpy(object)
        if own.type == "tensor(string)"
        else np.array([float(cell or "nan") for cell in table[own.name]])
        for own in session.get_inputs()
    }


def assert_as_predict(session, inputs, data, run="run", tolerance=2e-6):
    assert wgdro("predict", run_dir=run, data=data) == 0
    expected, found = pd.read_csv("predictions.csv"), session.run(None, inputs)
    if len(found) == 1:
        assert found[0] == pytest.approx(expected["prediction"].to_numpy(), rel=1e-6)
        return
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert found[0].tolist() == expected["prediction"].astype(str).tolist()
    probabilities = expected[[f"probability_{name}" for name in classes]].to_numpy()
    assert probabilities.std(0).min() > 1e-4
    assert abs(found[1] - probabilities).max() < tolerance


def messy_table():
    table, rng = people(400), np.random.default_rng(0)
    is_ill = (table["outcome"] == "ill") ^ (rng.random(400) < 0.2)
    table["job"] = table["job"].mask(is_ill & (table.index % 2 == 0), "Straße café")
    table["smokes"] = np.where(is_ill ^ (rng.random(400) < 0.2), "yes", "no")
    hours = rng.integers(24 * 900, size=400) + 24 * 400 * is_ill
    table["seen"] = (pd.Timestamp("1999-01-01") + pd.to_timedelta(hours, "h")).astype(str)
    table["age"] = rng.integers(20, 60, 400) + 15 * is_ill
    table["x0"] = 1e9 + table["x0"]  # float32 cannot tell these apart
    table.loc[::19, "age"], table.loc[::23, ["smokes", "seen"]] = -999, None
    table.loc[::5, "outcome"] = "unsure"
    return table


@pytest.mark.parametrize("model", ["linear", "boosted"])
def test_a_table_is_encoded_as_predict_encodes_it(model, capsys):
    table = messy_table()
    table.to_csv("data.csv", index=False)
    train(Path("run"), **COLUMNS, model=model, steps=10, algorithm="GroupDRO")
    exported()
    assert "400 rows of the run's data and 500 made-up rows" in capsys.readouterr().out
    Path("data.csv").unlink()
    session = exported()
    assert ", on 500 made-up rows" in capsys.readouterr().out
    table.loc[:5, "job"] = ["COOK ", "pilot", "n/a", "STRASSE CAFÉ", "straßecafé.", "-99"]
    table.loc[:3, "smokes"] = ["TRUE", "0", "?", "No"]
    table.loc[:2, "seen"] = ["2000-02-29", "2000-03-01T05:30", "1969-12-31 23:59:59.5"]
    table.loc[:1, "age"] = [9999, 99]
    table.to_csv("new.csv", index=False)
    inputs = cells(session, "new.csv")
    assert set(inputs) == set(table) - {"outcome", "site"}
    assert_as_predict(session, inputs, "new.csv")
    for name, cell in [("smokes", "maybe"), ("seen", "1/2/2000"), ("age", np.inf)]:
        with pytest.raises(Exception, match=f"column {name} is"):
            session.run(None, inputs | {name: np.full(400, cell, inputs[name].dtype)})


def test_a_pattern_matches_the_spellings_of_its_label_and_no_others():
    labels = [
        "New York",
        "St. Ives",
        "a.b",
        "C++",
        "7",
        "0",
        "-0.5",
        "10",
        "é",
        "東京",
        "(x)",
        "3+",
    ]
    others = ["newyork", "ＮＥＷ\xa0york.", "st.ives", "axb", "c+", "07", "7.00", "+7", "70", "0.0"]
    others += ["-.50", "0.5", "1", "", ".", "É", unicodedata.normalize("NFD", "É"), "e", "東", "3"]
    texts, graph = labels + others, Graph()
    column = graph.column(graph.input("text", STRING))
    found = (graph("RegexFullMatch", column, pattern=pattern_of([label])) for label in labels)
    graph.output("found", graph("Concat", *found, axis=1), onnx.TensorProto.BOOL, [len(labels)])
    session = onnxruntime.InferenceSession(graph.model({}).SerializeToString())
    expected = [[label_key(text) == label_key(label) for label in labels] for text in texts]
    assert session.run(None, {"text": np.array(texts, object)})[0].tolist() == expected


@pytest.mark.parametrize("n_rows", [30, 200])  # of few rows, every tree is one leaf
def test_boosted_regression(n_rows):
    prices(n_rows).to_csv("data.csv", index=False)
    flags = {"model": "boosted", "steps": 5, "algorithm": "ERM", "task": "regression"}
    train(Path("run"), data="data.csv", target="price", **flags)
    session = exported()
    assert_as_predict(session, cells(session, "data.csv"), "data.csv")


def test_a_features_file(features_file):
    train(Path("run"), data=features_file, algorithm="ERM", steps=10)
    assert_as_predict(exported(), {"features": np.load(features_file)["x"]}, features_file)


@pytest.mark.parametrize("run", ["linear", "boosted", "regression", "network"])
def test_a_released_run(run):
    folder, data = FIXTURES / "bb89119" / "runs" / run, FIXTURES / "bb89119" / "people.csv"
    session = exported(folder)
    assert_as_predict(session, cells(session, data), data, folder, 1e-5)


def test_images_that_are_preprocessed_as_stated(tiny_backbone, monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: True)
    flags = {"image_column": "file", "backbone": tiny_backbone, "image_size": 32}
    train(Path("run"), data=image_table(Path(), 24), target="kind", algorithm="ERM", **flags)
    session, stated = exported(), json.loads(Path("model.preprocessing.json").read_text())
    assert (stated["crop"], stated["crop_share"]) == ("squash", 1)
    size, resampling = (stated["size"],) * 2, Image.Resampling[stated["interpolation"].upper()]
    images = [Image.open(path).resize(size, resampling) for path in sorted(Path().glob("*/*.png"))]
    pixels = (np.array(images) / 255 - stated["mean"]) / stated["std"]
    inputs = {"pixel_values": pixels.transpose(0, 3, 1, 2).astype(np.float32)}
    assert_as_predict(session, inputs, "images", tolerance=1e-4)
    assert str(Path(_run.__file__).parents[1]).encode() not in Path("model.onnx").read_bytes()
    assert [own.name for own in exported(without_backbone=True).get_inputs()] == ["features"]
    assert not Path("model.preprocessing.json").exists()


def test_a_released_fine_tuned_text_model(monkeypatch):
    from transformers import AutoTokenizer

    shutil.copytree(FIXTURES / "backbones", "stored")
    monkeypatch.chdir("stored")
    session = exported("runs/tuned_texts")
    stated = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    tokenizer = AutoTokenizer.from_pretrained(stated["tokenizer"])
    texts = pd.read_csv("data.csv")["text"].tolist()
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=stated["max_tokens"])
    inputs = {name: np.array(tokens[name]) for name in ("input_ids", "attention_mask")}
    assert_as_predict(session, inputs, "data.csv", "runs/tuned_texts", 1e-4)


@pytest.mark.parametrize("fault", ["calibration", "classes", "thresholds"])
def test_a_model_that_differs_from_predict_is_not_written(fault, monkeypatch, capsys):
    run, add_head = FIXTURES / "bb89119" / "runs" / "boosted", _run.add_head
    exported(run)
    before = Path("model.onnx").read_bytes()

    def faulty(graph, features, weights, about):
        if fault == "thresholds":
            weights = weights | {"trees.threshold": weights["trees.threshold"].astype(np.float32)}
        else:
            about = about | {fault: about["classes"][::-1] if fault == "classes" else None}
        add_head(graph, features, weights, about)

    monkeypatch.setattr(_run, "add_head", faulty)
    assert "differs from `wgdro predict`" in refusal(capsys, "export", run_dir=run)
    assert Path("model.onnx").read_bytes() == before


def test_refusals(capsys, monkeypatch):
    run = FIXTURES / "bb89119" / "runs" / "linear"
    assert "no finished run" in refusal(capsys, "export", run_dir=".")
    assert "must end in .onnx" in refusal(capsys, "export", run_dir=run, output="model.pt")
    assert "frozen backbone" in refusal(capsys, "export", run_dir=run, without_backbone=True)
    series = pd.DataFrame({"day": pd.date_range("2020", periods=120), "y": np.sin(range(120))})
    series.to_csv("days.csv", index=False)
    flags = {"time_column": "day", "window": 4, "algorithm": "ERM", "epochs": 1}
    train(Path("forecast"), data="days.csv", target="y", **flags)
    assert "cannot export a forecast" in refusal(capsys, "export", run_dir="forecast")
    onnx.save(onnx.helper.make_model(onnx.GraphProto(), producer_name="pytorch"), "theirs.onnx")
    assert "is left as it is" in refusal(capsys, "export", run_dir=run, output="theirs.onnx")
    monkeypatch.setattr("wgdro_plugin.cli._export.find_spec", lambda name: name != "onnx")
    assert "pip install onnx" in refusal(capsys, "export", run_dir=run)
    assert not Path("model.onnx").exists()
