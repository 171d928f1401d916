"""Time and memory, as ratios to scikit-learn and LightGBM in the same run."""

import importlib.util
import json
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from trees import RegretBoostingClassifier, RegretForestClassifier, RegretTreeClassifier
from trees._engine.threads import count_threads
from trees._scores import fitted

from . import Tables

N_ROWS, N_FEATURES, DEPTH, ROUNDS = 100_000, 20, 10, 60
_SEARCHES = {"exact": None, "255 bins": 255}
_SECOND_PROCESS = """
import json, time, numba.core.event, numpy, trees
model, started = trees.RegretTreeClassifier(), time.perf_counter()
with numba.core.event.install_recorder("numba:compile") as compiled:
    model.fit(numpy.eye(4), [0, 1, 0, 1], environments=[0, 0, 1, 1])
print(json.dumps({"seconds": time.perf_counter() - started, "compiled": len(compiled.buffer) // 2}))
"""


def _rows(n_rows: int, n_environments: int, seed: int) -> tuple[np.ndarray, ...]:
    """Normal features: a stable effect, an interaction, and an effect that shifts."""
    random = np.random.default_rng(seed)
    X, environments = (
        random.normal(size=(n_rows, N_FEATURES)),
        random.integers(n_environments, size=n_rows),
    )
    signal = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] * (environments % 4 - 1) / 2
    return X, signal + random.normal(size=n_rows) > 0, environments


def _best_times(fits: Mapping[Any, Callable[[], object]], repeats: int) -> pd.Series:
    """The fits take turns, so that a busy moment slows them alike."""
    best = dict.fromkeys(fits, np.inf)
    for _ in range(repeats):
        for name, fit in fits.items():
            started = time.perf_counter()
            fit()
            best[name] = min(best[name], time.perf_counter() - started)
    return pd.Series(best)


def _tree(max_bins: int | None, weight: float = 1, n_jobs: int = 1) -> RegretTreeClassifier:
    return RegretTreeClassifier(
        regret="threshold", regret_weight=weight, max_depth=DEPTH, max_bins=max_bins, n_jobs=n_jobs
    )


def run(seed: int = 0, repeats: int = 3) -> Tables:
    threads, rows = sorted({1, count_threads(None)}), _rows(N_ROWS, 4, seed)
    for max_bins in _SEARCHES.values():  # compile, or load from the cache
        fitted(RegretBoostingClassifier(1, regret_weight=1, max_bins=max_bins), *rows)
    size = f"{N_ROWS:,} rows, {N_FEATURES} features"
    for n_environments in (4, 32):
        title = f"One tree of depth {DEPTH}: {size}, {n_environments} environments"
        yield title, _single_trees(_rows(N_ROWS, n_environments, seed), threads, repeats)
    title = f"Boosting at weight 100, in seconds: {size}, 4 environments"
    if importlib.util.find_spec("lightgbm") is None:
        title += " (install lightgbm to compare with it)"
    yield title, _boosting(rows, threads, repeats)
    yield "The default fit against a fixed weight, in seconds", _defaults(threads, seed, repeats)
    yield f"A forest of 20 trees on 1 thread: {size}", _forests(rows)
    yield "Ten times the rows, on 1 thread; memory is the fit's peak", _scaling(seed, repeats)
    command, root = [sys.executable, "-c", _SECOND_PROCESS], Path(__file__).parents[2]
    first_fit = json.loads(subprocess.check_output(command, cwd=root))
    yield "The first fit in a second process", pd.DataFrame([first_fit], ["4 rows"])


def _single_trees(rows: tuple[np.ndarray, ...], threads: list[int], repeats: int) -> pd.DataFrame:
    models = {"scikit-learn": DecisionTreeClassifier(max_depth=DEPTH)} | {
        f"{search}, weight {weight}, n_jobs={n}": _tree(max_bins, weight, n)
        for search, max_bins in _SEARCHES.items()
        for weight in (1, 1000)
        for n in threads
    }
    seconds = _best_times({name: partial(fitted, m, *rows) for name, m in models.items()}, repeats)
    return pd.DataFrame({"seconds": seconds, "times as fast": seconds["scikit-learn"] / seconds})


def _boosting(rows: tuple[np.ndarray, ...], threads: list[int], repeats: int) -> pd.DataFrame:
    table = {}
    for (n_trees, depth), n_jobs in product(
        ((ROUNDS, 3), (5 * ROUNDS, 3), (5 * ROUNDS, 5)), threads
    ):
        shared: dict[str, Any] = {"n_estimators": n_trees, "max_depth": depth, "n_jobs": n_jobs}
        models: dict[str, Any] = {"ours": RegretBoostingClassifier(regret_weight=100, **shared)}
        if importlib.util.find_spec("lightgbm") is not None:
            from lightgbm import LGBMClassifier

            models["lightgbm"] = LGBMClassifier(num_leaves=2**depth, verbose=-1, **shared)
        found = _best_times({k: partial(fitted, m, *rows) for k, m in models.items()}, repeats)
        found["ratio"] = found["ours"] / found.get("lightgbm", np.nan)
        table[f"{n_trees} trees of depth {depth}, n_jobs={n_jobs}"] = found
    return pd.DataFrame(table).T


def _defaults(threads: list[int], seed: int, repeats: int) -> pd.DataFrame:
    """Where an effect reverses, no weight is dropped early, so the default is at its slowest."""
    table = {}
    sizes = (
        (RegretBoostingClassifier, N_ROWS),
        (RegretBoostingClassifier, N_ROWS // 50),
        (RegretForestClassifier, N_ROWS // 50),
    )
    for (kind, n_rows), reverses in product(sizes, (False, True)):
        X, y, environments = _rows(n_rows, 4, seed)
        X[:, 4] += reverses * np.where(y == environments % 2, 2, -2)
        for n_jobs in threads if n_rows == N_ROWS else [1]:
            models = {
                name: kind(regret_weight=weight, n_jobs=n_jobs, random_state=seed)
                for name, weight in (("default", "cv"), ("weight 1", 1))
            }
            fits = {name: partial(fitted, m, X, y, environments) for name, m in models.items()}
            found = _best_times(fits, repeats)
            found["ratio"] = found["default"] / found["weight 1"]
            name = f"{kind.__name__}, {n_rows:,} rows{', a reversal' * reverses}, n_jobs={n_jobs}"
            table[name] = found
    return pd.DataFrame(table).T


def _forests(rows: tuple[np.ndarray, ...]) -> pd.DataFrame:
    models = {
        "scikit-learn": RandomForestClassifier(20, min_samples_leaf=5),
        "weight 1": RegretForestClassifier(20, regret_weight=1, n_jobs=1),
    }
    seconds = _best_times({name: partial(fitted, m, *rows) for name, m in models.items()}, 1)
    return pd.DataFrame({"seconds": seconds, "times as fast": seconds["scikit-learn"] / seconds})


def _scaling(seed: int, repeats: int) -> pd.DataFrame:
    models = {f"tree, {search}": _tree(max_bins) for search, max_bins in _SEARCHES.items()}
    models["boosting"] = RegretBoostingClassifier(ROUNDS, regret_weight=100, n_jobs=1)
    sizes, table = {"usual": _rows(N_ROWS, 4, seed), "tenfold": _rows(10 * N_ROWS, 4, seed)}, {}
    for name, model in models.items():
        seconds = _best_times({k: partial(fitted, model, *v) for k, v in sizes.items()}, repeats)
        usual, tenfold = (_peak_bytes(partial(fitted, model, *rows)) for rows in sizes.values())
        table[name] = {
            "seconds": seconds["usual"],
            "seconds, tenfold": seconds["tenfold"],
            "time ratio": seconds["tenfold"] / seconds["usual"],
            "MB": usual / 1e6,
            "MB, tenfold": tenfold / 1e6,
            "memory over input": tenfold / sizes["tenfold"][0].nbytes,
        }
    return pd.DataFrame(table).T


def _peak_bytes(fit: Callable[[], object]) -> int:
    """NumPy reports its arrays to tracemalloc, and the kernels allocate nothing."""
    tracemalloc.start()
    try:
        fit()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
