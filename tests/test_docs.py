"""The examples, and the snippets of the README and the docs, run as they are printed."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import sweeps._cli
import trees._cli
from tests.synthetic import image_table, people, shortcut, train, wgdro
from wgdro_plugin import algorithms
from wgdro_plugin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples(path, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    start = subprocess.run
    monkeypatch.setattr(
        subprocess,
        "run",
        lambda words, **more: run_here(words) if "wgdro_plugin" in words else start(words, **more),
    )
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(r"\d\.\d", capfd.readouterr().out)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_snippets(page):
    names = dict(zip(("X", "y", "site"), shortcut(), strict=True))
    for snippet in snippets(page, "python"):
        exec(snippet, names)
    assert names["model"].get_params()["random_state"] == 0


@pytest.mark.parametrize("page", ["README.md", "docs/own_data.md"])
def test_commands(page, tmp_path, monkeypatch, features_file, tiny_backbone, no_workers):
    monkeypatch.chdir(tmp_path)
    for name in ("patients", "new_patients"):
        people().to_csv(f"{name}.csv", index=False)
    people(200).assign(hospital=np.arange(200) % 3).to_csv("hospitals.csv", index=False)
    image_table(tmp_path, n=24).rename("photos.csv")
    shutil.copytree("images", "new_photos")
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(features_file, "features.npz")
    lines = "".join(snippets(page, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line.replace("resnet18.a1_in1k", str(tiny_backbone))) for line in lines]
    ours = [words for words in commands if words[0] == "wgdro" or {"trees", "sweeps"} & {*words}]
    assert len(ours) >= 6
    for words in ours:
        run_here(words)


@pytest.mark.slow
def test_the_demo_shows_noise_hurting_and_the_em_winning_it_back(tmp_path, capsys):
    assert wgdro("demo", output_dir=tmp_path) == 0
    rows = re.findall(r"^(none|uniform\S+)((?: +[\d.]+%){4})$", capsys.readouterr().out, re.M)
    table = {noise: [float(cell) for cell in cells.split("%")[:4]] for noise, cells in rows}
    (erm, clean, _, _), (_, hurt, ours, found) = table["none"], table["uniform:0.3"]
    assert erm < hurt < clean - 10 < ours - 5
    assert found == pytest.approx(30, abs=2)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_algorithm_of_the_architecture_page_trains(tmp_path, features_file, monkeypatch):
    module = types.ModuleType("wgdro_plugin.algorithms._focal")
    exec(snippets("docs/architecture.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(algorithms.ALGORITHMS, "Focal", "_focal")
    summary = train(tmp_path, data=features_file, algorithm="focal", focal_gamma=1, steps=10)
    assert summary["config"]["focal_gamma"] == 1
    assert summary["train"]["average_accuracy"] > 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
