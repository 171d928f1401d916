"""Audit, train on and apply a table whose attribute column is messy.

It writes patients.csv here, and then runs the three commands that you would type.
"""

import subprocess
import sys

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 2000
ill = rng.integers(2, size=n)
site = np.where(rng.random(n) < 0.9, ill, 1 - ill)
recorded = np.where(rng.random(n) < 0.2, 1 - site, site)
spellings = np.array([["north", "North ", "NORTH", ""], ["south", "South", " south", "n/a"]])
pd.DataFrame(
    {
        "marker": rng.normal(2 * ill).round(2),
        "scanner_gain": rng.normal(4 * site).round(2),
        "smoker": rng.choice(["yes", "no", ""], n),
        "outcome": np.array(["well", "ill"])[ill],
        "site": spellings[recorded, rng.integers(4, size=n)],
    }
).to_csv("patients.csv", sep=";", decimal=",", index=False)

table = ["--data", "patients.csv", "--target", "outcome", "--attribute", "site"]
for command in (
    ["audit", *table, "--output_dir", "audit"],
    ["train", *table, "--output_dir", "patients_run"],
    ["predict", "--run_dir", "patients_run", "--data", "patients.csv"],
):
    print("\n$ wgdro", *command, flush=True)
    subprocess.run([sys.executable, "-m", "wgdro_plugin", *command], check=True)
