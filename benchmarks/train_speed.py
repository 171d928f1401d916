"""Time and peak memory of the whole `wgdro train` on Adult, beside a scikit-learn script.

python benchmarks/train_speed.py DATA_DIR [REPEATS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
y = table.pop("income")
x = StandardScaler().fit_transform(pd.get_dummies(table.drop(columns=["sex", "split"])))
LogisticRegressionCV(Cs=5, cv=5).fit(x, y)
"""


def measure(*arguments):
    """Wall seconds, processor seconds and peak megabytes of a new Python process."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def train(table):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--target", "income", "--attribute", "sex", "--output_dir", folder]
        return measure("-m", "wgdro_plugin", "train", "--data", table, *flags)


def main(data_dir, repeats=5):
    table = Path(data_dir) / "tabular" / "adult.csv"
    pairs = [(train(table), measure("-Wignore", "-c", PEER, table)) for _ in range(int(repeats))]
    ours, peer = np.median(pairs, axis=0)
    print(
        f"| median of {repeats} | wall seconds | processor seconds | peak MB |\n|---|--:|--:|--:|"
    )
    for name, (wall, processor, memory) in {"`wgdro train`": ours, "the script": peer}.items():
        print(f"| {name} | {wall:.1f} | {processor:.1f} | {memory:,.0f} |")
    print("| ratio |", " | ".join(f"{ratio:.2f}" for ratio in ours / peer), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
