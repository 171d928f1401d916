"""Time and peak memory of whole commands, at a usual size and at ten times it.

python benchmarks/limits.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

USUAL = {"rows": 20_000, "classes": 2, "values": 2, "categories": 50}


def write_table(path, rows, classes, values, categories):
    """Twenty numeric columns and one categorical; a fifth of the attribute labels is random."""
    rng = np.random.default_rng(0)
    y, attribute = rng.integers(classes, size=rows), rng.integers(values, size=rows)
    x = rng.normal(size=(classes, 20))[y] + 2 * rng.normal(size=(values, 20))[attribute]
    table = pd.DataFrame(rng.normal(x).round(3)).add_prefix("x")
    table["category"] = [f"c{code}" for code in rng.integers(categories, size=rows)]
    noisy = np.where(rng.random(rows) < 0.2, rng.integers(values, size=rows), attribute)
    table.assign(y=y, attribute=noisy).to_csv(path, index=False)


def measure(*words):
    start = time.perf_counter()
    command = [sys.executable, "-m", "wgdro_plugin", *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def train(**sizes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_table(path, **USUAL | sizes)
        flags = ["--target", "y", "--attribute", "attribute", "--output_dir", f"{folder}/run"]
        seconds, megabytes = measure("train", "--data", path, *flags)
    return f"{seconds:.1f} s, {megabytes:,.0f} MB"


if __name__ == "__main__":
    print(f"Start-up, on 200 rows: {train(rows=200)}\n")
    print("| what grows | usual | time, peak memory | at ten times |\n|---|---|---|---|")
    for name, size in [("rows", 20_000), ("classes", 10), ("values", 10), ("categories", 100)]:
        print(
            f"| {name} | {size:,} | {train(**{name: size})} | {train(**{name: 10 * size})} |",
            flush=True,
        )
