"""A sweep against the same runs as one process each, and its cost at ten times the size.

    python benchmarks/sweeps_speed.py [--runs 50] [--only pool|size]

Both sides keep the same number of runs going at once. The data is made up: 2,000 rows of 64
features, and 50 steps a run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ALGORITHMS = ["ERM", "WeightedERM", "GroupDRO", "WeightedGroupDRO", "WGDRO_EM"]
NOISES = ["none", "uniform:0.3"]
STEPS = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="a multiple of 10")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--only", choices=("pool", "size"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_features(folder / "features.npz")
        if arguments.only != "size":
            against_processes(folder, arguments.runs, arguments.workers)
        if arguments.only != "pool":
            for runs in (150, 1500):
                at_size(folder, runs, arguments.workers)


def make_features(path: Path, n: int = 2000) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    attribute = np.where(rng.random(n) < 0.85, y, 1 - y)
    x = rng.normal(size=(n, 64))
    x[:, :2] += np.stack([1.5 * y, 4 * attribute], axis=1)
    split = rng.choice(["train", "val", "test"], n, p=[0.6, 0.2, 0.2])
    np.savez(path, x=x, y=y, attribute=attribute, split=split)


def measure(*arguments: object) -> tuple[float, float, float]:
    """Seconds, processor seconds, and the MB of the largest process."""
    started = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def launch(folder: Path, runs: int, workers: int) -> tuple[float, float, float]:
    grid = f"algorithm = {ALGORITHMS}\ngroup_noise = {NOISES}\nseed = {[*range(runs // 10)]}"
    (sweep := folder / "sweep.toml").write_text(
        f"data = 'features.npz'\nsteps = {STEPS}\n[grid]\n{grid}"
    )
    return measure(
        "sweeps", "launch", sweep, "--output_dir", folder / str(runs), "--workers", workers
    )


def against_processes(folder: Path, runs: int, workers: int) -> None:
    pooled, pooled_cpu, _ = launch(folder, runs, workers)

    def alone(run: Path) -> float:
        summary = json.loads((run / "summary.json").read_text())
        names = ("data", "algorithm", "group_noise", "seed", "steps")
        flags = [f"--{name}={summary['config'][name]}" for name in names]
        _, cpu, _ = measure("wgdro_plugin", "train", *flags, "--output_dir", folder / run.name)
        if json.loads((folder / run.name / "summary.json").read_text()) != summary:
            raise SystemExit(f"{run.name} has other figures when it runs alone")
        return cpu

    started = time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        single_cpu = sum(pool.map(alone, (folder / str(runs) / "runs").iterdir()))
    single = time.perf_counter() - started
    print(f"{runs} runs, {workers} at once, with equal figures")
    print(f"  sweep, with its report: {pooled:6.1f} s, {pooled_cpu:6.1f} s of processor")
    print(f"  one process each:       {single:6.1f} s, {single_cpu:6.1f} s of processor")
    print(f"  ratio:                  {single / pooled:6.1f}    {single_cpu / pooled_cpu:6.1f}")


def at_size(folder: Path, runs: int, workers: int) -> None:
    figures = {
        "launch": launch(folder, runs, workers),
        "second launch": launch(folder, runs, workers),
        "status": measure("sweeps", "status", folder / str(runs)),
        "report": measure("sweeps", "report", folder / str(runs)),
    }
    for name, (seconds, cpu, memory) in figures.items():
        print(f"{runs:5} runs, {name:<14}{seconds:7.1f} s, {cpu:6.1f} s of CPU, {memory:4.0f} MB")


if __name__ == "__main__":
    main()
