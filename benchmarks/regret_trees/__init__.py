"""The benchmarks of trees_benchmark.py. The `run` of each yields titled tables."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wgdro_plugin._errors import InputError

Tables = Iterator[tuple[str, pd.DataFrame]]


def find_file(data_dir: Path, name: str, source: str) -> Path:
    """The file `name`, such as heart/a.data, whether or not `data_dir` is one of its folders."""
    parts = Path(name).parts
    for start in range(len(parts)):
        if (path := data_dir.joinpath(*parts[start:])).is_file():
            return path
    raise InputError(f"there is no {data_dir / name}. Check --data_dir, or get it from {source}")


def spread(runs: list[dict[str, float]]) -> pd.DataFrame:
    """The mean, standard deviation and range of each model's figure over the runs."""
    return pd.DataFrame(runs).agg(["mean", "std", "min", "max"]).T
