"""The commands of docs/benchmarking.md run, and print what it shows, but for the figures."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sweeps._cli
from tests import wilds_folders
from wgdro_plugin.cli import main

PAGE = (Path(__file__).parents[1] / "docs" / "benchmarking.md").read_text("utf-8")
PYTHON = Path(sys.executable)


def blocks(section, language):
    text = PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(block):
    return [shlex.split(line) for line in block.replace("\\\n", "").splitlines()]


def check_output(section, printed):
    def without_figures(text):
        return [re.sub(r"[-+]?\d[\d.]*", "0", line).split() for line in text.splitlines()]

    (shown,) = blocks(section, "text")
    lines = without_figures(printed)
    assert [line for line in without_figures(shown) if line not in [*lines, ["..."]]] == []


def run_host(words, *path):
    """In a process that cannot use the network, and does not ask for a newer WILDS."""
    Path("outdated.py").write_text("raise ImportError")
    with wilds_folders.offline(Path.cwd()) as variables:
        for name, folders in ("PYTHONPATH", [Path.cwd(), *path]), ("PATH", [PYTHON.parent]):
            variables[name] = ":".join([*map(str, folders), variables[name]])
        done = subprocess.run([PYTHON, *words[1:]], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch, features_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(features_file, "waterbirds.npz")
    wilds_folders.make_waterbirds("data")


def test_the_sweep(capsys, no_workers):
    sweep, search, slurm = blocks("Run a sweep", "toml")
    Path("sweep.toml").write_text(sweep)
    ((_, _, _, *arguments),) = commands(*blocks("Run a sweep", "sh"))
    assert sweeps._cli.main(arguments) == 0
    check_output("Run a sweep", capsys.readouterr().out)
    assert Path("out/figures/noise.png").exists()

    Path("sweep.toml").write_text(sweep + search + slurm)
    assert sweeps._cli.main([*arguments, "--dry_run"]) == 0
    assert "180 runs" in capsys.readouterr().out


def test_the_frozen_submission(capsys, tiny_backbone):
    frozen, _ = blocks("In WILDS", "sh")
    for _, *arguments in commands(frozen.replace("resnet18.a1_in1k", str(tiny_backbone))):
        assert main(arguments) == 0
    check_output("In WILDS", capsys.readouterr().out)


def test_domainbed(domainbed_dir):
    printed = [run_host(words, domainbed_dir) for words in commands(*blocks("In DomainBed", "sh"))]
    check_output("In DomainBed", printed[-1])


def test_run_expt(wilds_dir):
    Path("wilds_checkout").symlink_to(wilds_dir)
    run_host(*commands(blocks("In WILDS", "sh")[1]))
    assert pd.read_csv("tuned/0/val_eval.csv")["selection_denoised"].between(0, 1).all()
