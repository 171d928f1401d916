"""A table of docs/model_benchmarks.md: DomainBed's trainer on a features file, with defaults.

python benchmarks/domainbed_accuracy.py DOMAINBED_DIR waterbirds_resnet50.npz [--trials 3]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

# As `python -m domainbed.scripts.train`, without the question that WILDS puts to PyPI.
TRAIN = (
    "import runpy, sys; sys.modules['outdated'] = None; "
    "runpy.run_module('domainbed.scripts.train', run_name='__main__')"
)


def run(checkout, features, algorithm, noise, estimator, trial):
    """The worst-group test accuracy in percent, and the seconds that the command took."""
    hparams = {"group_noise": noise} | ({"group_estimator": estimator} if estimator else {})
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--dataset", "GroupedFile", "--data_dir", features, "--algorithm", algorithm]
        flags += ["--hparams", json.dumps(hparams), "--output_dir", folder]
        flags += ["--trial_seed", str(trial), "--seed", str(trial)]
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-B", "-c", TRAIN, *flags], cwd=checkout, capture_output=True
        )
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode()[-2000:])
        summary = json.loads((Path(folder) / "summary.json").read_text())
    return 100 * summary["test"]["worst_group_accuracy"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout")
    parser.add_argument("features", type=os.path.abspath)
    parser.add_argument("--trials", type=int, default=3)
    args = parser.parse_args()
    print("| algorithm | group_noise | group_estimator | each trial | mean | seconds a run |")
    print("|---" * 6 + "|")
    rows = [("GroupDRO", "none", ""), ("GroupDRO", "uniform:0.3", "")]
    rows += [("GroupDRO", "uniform:0.3", "em"), ("WGDRO_EM", "uniform:0.3", "em")]
    for row in rows:
        runs = [run(args.checkout, args.features, *row, trial) for trial in range(args.trials)]
        accuracies, seconds = zip(*runs, strict=True)
        each = ", ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        cells = [*row, each, f"{fmean(accuracies):.1f}", f"{fmean(seconds):.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
