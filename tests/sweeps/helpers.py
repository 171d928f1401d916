import csv
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from sweeps._folder import Plan, Run, SweepFolder
from wgdro_plugin.training._config import resolve_config

AWKWARD = """it's a "b" <i>$(touch x)&;"""
COMMAND = [sys.executable, "-m", "sweeps"]


def make_features(path, n=480, seed=0):
    rng = np.random.default_rng(seed)
    y, split = rng.integers(2, size=n), np.array(["train", "train", "val", "test"] * (n // 4))
    attribute = np.where(rng.random(n) < np.where(split == "train", 0.85, 0.5), y, 1 - y)
    x = rng.normal(size=(n, 6)) + np.outer(y, [1.5, 0, 0, 0, 0, 0])
    x[:, 1:3] += 3 * attribute[:, None]
    np.savez(path, x=x, y=y, attribute=attribute, split=split)
    return path


def write_sweep(folder, text):
    """A sweep file, with a features file beside it."""
    if not (folder / "features.npz").exists():
        make_features(folder / "features.npz")
    (folder / "sweep.toml").write_text(f'data = "features.npz"\n{text}')
    return str(folder / "sweep.toml")


def summaries(folder):
    paths = sorted(Path(folder).glob("runs/*/summary.json"))
    return {path.parent.name: json.loads(path.read_text()) for path in paths}


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def logs(folder):
    return {path.parent.name: path.read_text() for path in Path(folder).glob("runs/*/log.txt")}


def worker_ids(folder):
    return {int(pid) for log in logs(folder).values() for pid in re.findall(r"process (\d+)", log)}


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def invent_sweep(folder, entries, report=None, published=None):
    """A sweep's folder with made-up figures. Entries without `worst` have not finished."""
    runs, outcome_keys = [], ("worst", "score", "variant", "groups_are", "rule", "more")
    for index, entry in enumerate(entries):
        given = {"data": "/birds.npz"} | {k: v for k, v in entry.items() if k not in outcome_keys}
        identity = {"config": resolve_config(given), "chosen": list(given), "revisions": {}}
        runs.append(run := Run(f"run{index}", entry.get("variant", ""), **identity))
        (folder / "runs" / run.name).mkdir(parents=True)
        if "worst" in entry:
            summary = _summary(run.config, entry)
            (folder / "runs" / run.name / "summary.json").write_text(json.dumps(summary))
    SweepFolder(folder).write_plan(Plan(runs, 1, report or {}, published or {}))
    return runs


def _summary(config, entry):
    groups = [
        {"name": "small", "count": 100, "accuracy": entry["worst"]},
        {"name": AWKWARD, "count": 900, "accuracy": 0.99},
    ]
    rule = entry.get("rule", config.get("selection", "observed"))
    return {
        "format": 1,
        "config": config,
        "selection": {"rule": rule, "description": f"by {rule}", "score": entry.get("score", 0.5)},
        "fits_on_validation": config["algorithm"] == "DFR",
        "test": {
            "groups_are": entry.get("groups_are", "true"),
            "worst_group_accuracy": entry["worst"],
            "average_accuracy": 0.1 * entry["worst"] + 0.891,
            "count": 1000,
            "groups": groups,
        },
        **entry.get("more", {}),
    }


def cells(text, method, table=0):
    lines = [line for line in text.splitlines() if line.startswith(f"{method}  ")]
    return re.split(r"\s{2,}", lines[table])[1:]


def sheet(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def seeds(algorithm, figures, **settings):
    return [
        {"algorithm": algorithm, "seed": seed, "worst": worst, **settings}
        for seed, worst in enumerate(figures)
    ]
