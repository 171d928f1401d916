"""Whether the model of the labels invents noise, and finds what is there, on seeded problems.

python benchmarks/noise_shapes.py [--problems 120] [--first_seed 0]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from shapes import OTHER_SHAPES, USUAL_SHAPES, Problem

from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups

N_TEST = 3000


def to_any(rng, value, k):
    return (value + rng.integers(1, k, len(value))) % k


def to_the_next(rng, value, k):
    return (value + 1) % k


def worst_group(group_estimator, x, y, value, labels):
    n = len(labels)
    model = WeightedGroupDROClassifier(group_estimator, random_state=0).fit(x[:n], y[:n], labels)
    return pd.Series(model.predict(x[n:]) == y[n:]).groupby([y[n:], value[n:]]).mean().min()


def measured(problem, rate, mistake):
    x, y, value = problem.rows(N_TEST)
    n, rng = problem.n_rows, np.random.default_rng([problem.seed, 2])
    wrong = rng.random(n) < rate
    labels = np.where(wrong, mistake(rng, value[:n], problem.n_values), value[:n])
    estimate = estimate_groups(x[:n], y[:n], labels, random_state=0)
    low, high = estimate.noise_rate_interval
    gain = 0.0  # where no label moves, both classifiers are the same
    if estimate.noise_rate > 0:
        gain = worst_group("em", x, y, value, labels) - worst_group("given", x, y, value, labels)
    is_clear = n >= 1000 and problem.gap >= 4
    near = abs(np.nan_to_num(estimate.noise_rate) - wrong.mean()) <= 0.05
    return {
        "called over 3% noisy": estimate.noise_rate > 0.03,
        "rate unknown": not estimate.identifiable,
        "interval covers": low <= wrong.mean() <= high,
        "clear ones within 0.05": near if is_clear else np.nan,
        "worst group, against `given`": gain,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=120)
    parser.add_argument("--first_seed", type=int, default=0)
    flags = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    third = flags.problems // 3
    for name, shapes, count, rate, mistake in [
        ("usual shapes, clean", USUAL_SHAPES, flags.problems, 0, to_any),
        ("usual shapes, 30% to any value", USUAL_SHAPES, flags.problems, 0.3, to_any),
        ("usual shapes, 30% to the next value", USUAL_SHAPES, third, 0.3, to_the_next),
        ("other shapes, clean", OTHER_SHAPES, third, 0, to_any),
        ("other shapes, 30% to any value", OTHER_SHAPES, third, 0.3, to_any),
    ]:
        problems = (Problem.drawn(flags.first_seed + i, shapes) for i in range(count))
        table = pd.DataFrame(
            [measured(problem, rate, mistake) for problem in problems], dtype=float
        )
        cells = (f"{key} {100 * c.mean():.1f} (of {c.count()})" for key, c in table.items())
        print(f"{name}: {'; '.join(cells)}", flush=True)
