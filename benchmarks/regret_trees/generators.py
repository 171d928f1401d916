"""Synthetic tables, as (X, y, environments)."""

from collections.abc import Callable, Sequence

import numpy as np

Rows = tuple[np.ndarray, np.ndarray]
Generator = Callable[[float, int, np.random.Generator], Rows]


def stack(
    generate: Generator, settings: Sequence[float], n_rows: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One environment of `n_rows` for each setting."""
    X, y = zip(*(generate(setting, n_rows, random) for setting in settings), strict=True)
    return np.vstack(X), np.concatenate(y), np.repeat(settings, n_rows)


def flipped(bits: np.ndarray, rate: float | np.ndarray, random: np.random.Generator) -> np.ndarray:
    return bits ^ (random.random(len(bits)) < rate)


def structural(scale: float, n_rows: int, random: np.random.Generator) -> Rows:
    """Thesis 4.6.1, with the sign of Y as the class: a cause of Y, then an effect of it."""
    cause = random.normal(0, scale, n_rows)
    outcome = cause + random.normal(0, scale, n_rows)
    return np.column_stack([cause, outcome + random.normal(size=n_rows)]), outcome > 0


def colour(flip_rate: float, n_rows: int, random: np.random.Generator) -> Rows:
    """Three normals, of which two give the class three times in four, then a bit that copies it."""
    X = random.normal(size=(n_rows, 3))
    y = flipped(X[:, 0] + X[:, 1] > 0, 0.25, random)
    return np.column_stack([X, flipped(y, flip_rate, random)]), y


def drift(slope: float, n_rows: int, random: np.random.Generator) -> Rows:
    """Two normals shifted by ±0.45 with the class, two by nothing, then two by ±slope."""
    y = random.random(n_rows) < 0.5
    shifts = np.outer(np.where(y, 1, -1), [0.45, 0.45, 0, 0, slope, slope])
    return random.normal(size=(n_rows, 6)) + shifts, y
