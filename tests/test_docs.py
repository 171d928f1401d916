"""The examples, and the snippets of the README and of extending.md, run as they are printed."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sweeps._cli
import trees._cli
from tests.synthetic import image_table, people, shortcut, train, wgdro
from wgdro_plugin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_here(words):
    """A `wgdro …` or `python -m …` command, without the imports of a new process."""
    mains = {
        "wgdro": main,
        "wgdro_plugin": main,
        "trees": trees._cli.main,
        "sweeps": sweeps._cli.main,
    }
    program, *arguments = words[2:] if words[1] == "-m" else words
    assert mains[program](arguments) == 0, words


def percentages(pattern, text):
    return [float(number) for number in re.findall(pattern + r" *([\d.]+)%", text)]


def check_own_loop(printed):
    assert percentages("estimated noise:", printed) == [pytest.approx(20, abs=2)]
    accuracies = percentages(r"site=\d:", printed)
    assert len(accuracies) == 4
    assert min(accuracies) > 78  # the illness alone allows 87, and the site alone 0


def check_own_table(printed):
    summary = json.loads(Path("patients_run/summary.json").read_text())
    audit = json.loads(Path("audit/audit.json").read_text())
    assert audit["estimated_noise_rate"] == pytest.approx(0.2, abs=0.03)
    assert summary["attribute_values"] == audit["attribute_values"]
    assert len(summary["attribute_values"]) == 2
    assert summary["test"]["worst_group_accuracy"] > 0.65
    assert f"{summary['test']['worst_group_accuracy']:.1%}" in printed


def check_trees_shortcut(printed):
    plain, robust = map(float, re.findall(r"([\d.]+) at the new hospital", printed))
    assert plain < 0.2 < 0.65 < robust


def check_hugging_face_trainer(printed):
    whole, resumed = re.findall(r"group weights, .*\[(.*)\]", printed)
    assert whole == resumed and np.ptp(np.array(whole.split(), float)) > 0.02
    accuracies = percentages(r"shop=\d:", printed)
    assert len(accuracies) == 4 and min(accuracies) > 70  # the shop alone allows 0


EXAMPLES = {
    "hugging_face_trainer.py": check_hugging_face_trainer,
    "own_loop.py": check_own_loop,
    "own_table.py": check_own_table,
    "trees_shortcut.py": check_trees_shortcut,
}


def test_every_example_is_checked():
    plugin = "my_method.py"  # in test_extend.py
    assert {path.name for path in (ROOT / "examples").glob("*.py")} == {*EXAMPLES, plugin}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name, tmp_path, monkeypatch, capfd):
    path = ROOT / "examples" / name
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    start = subprocess.run
    monkeypatch.setattr(
        subprocess,
        "run",
        lambda words, **more: run_here(words) if "wgdro_plugin" in words else start(words, **more),
    )
    runpy.run_path(str(path), run_name="__main__")
    EXAMPLES[name](capfd.readouterr().out)


def test_the_readmes_python():
    names = dict(zip(("X", "y", "site"), shortcut(), strict=True))
    for snippet in snippets("README.md", "python"):
        exec(snippet, names)
    assert names["model"].get_params()["random_state"] == 0


def test_the_readmes_commands(tmp_path, monkeypatch, features_file, tiny_backbone, no_workers):
    monkeypatch.chdir(tmp_path)
    for name in ("patients", "new_patients"):
        people().to_csv(f"{name}.csv", index=False)
    people(200).assign(hospital=np.arange(200) % 3).to_csv("hospitals.csv", index=False)
    image_table(tmp_path, n=24).rename("photos.csv")
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(features_file, "features.npz")
    lines = "".join(snippets("README.md", "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line.replace("resnet18.a1_in1k", str(tiny_backbone))) for line in lines]
    ours = [words for words in commands if words[0] == "wgdro" or {"trees", "sweeps"} & {*words}]
    assert len(ours) >= 6
    for words in ours:
        run_here(words)
        if words[1] == "label":
            sheet = pd.read_csv("todo/answers.csv")
            light = pd.read_csv("photos.csv")["light"].to_numpy()
            sheet.assign(answer=light[sheet["row"]]).to_csv("todo/answers.csv", index=False)


@pytest.mark.slow
def test_the_demo_shows_noise_hurting_and_the_em_winning_it_back(tmp_path, capsys):
    assert wgdro("demo", output_dir=tmp_path) == 0
    rows = re.findall(r"^(none|uniform\S+)((?: +[\d.]+%){4})$", capsys.readouterr().out, re.M)
    table = {noise: [float(cell) for cell in cells.split("%")[:4]] for noise, cells in rows}
    (erm, clean, _, _), (_, hurt, ours, found) = table["none"], table["uniform:0.3"]
    assert erm < hurt < clean - 10 < ours - 5
    assert found == pytest.approx(30, abs=2)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_plugins_of_the_docs_train(tmp_path, features_file, plugins):
    focal, *others = snippets("docs/extending.md", "python")
    assert focal in (ROOT / "examples" / "my_method.py").read_text("utf-8")
    plugins("".join(others))
    flags = {"group_estimator": "neighbours", "group_noise": "forgetful:0.3", "steps": 30}
    summary = train(tmp_path / "run", data=features_file, algorithm="AdjustedDRO", **flags)
    assert summary["actual_noise_rate"] == pytest.approx(0.3 * 0.075, abs=0.015)
    assert summary["group_estimation"]["smallest_group"]["precision"] > 0.8
    assert summary["test"]["worst_group_accuracy"] > 0.7


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
