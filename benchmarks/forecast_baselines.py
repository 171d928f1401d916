"""Ridge regression and the last value, on the windows of the preset beijing."""

import argparse

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sweeps._sweep_file import read_sweep_file
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config


def main(path):
    settings = read_sweep_file("beijing", {"data": path}).top.fixed
    dataset = load_dataset(resolve_config(settings))
    x, y = dataset.inputs.reshape(len(dataset.y), -1).astype(float), dataset.numbers
    train = dataset.rows("train")

    def error(predictions, split):
        return np.sqrt(np.mean((predictions - y)[dataset.rows(split)] ** 2))

    ridges = [
        make_pipeline(StandardScaler(), Ridge(alpha)).fit(x[train], y[train]).predict(x)
        for alpha in (1, 10)  # two trials, as the networks get
    ]
    ridge = min(ridges, key=lambda predictions: error(predictions, "val"))
    last = dataset.inputs[:, 0, -1]  # the target is the first channel
    print({split: len(dataset.rows(split)) for split in ("train", "val", "test")}, "windows")
    for name, predictions in {"ridge": ridge, "last value": last}.items():
        print(f"{name}: test RMSE {error(predictions, 'test'):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one station's file")
    main(parser.parse_args().data)
