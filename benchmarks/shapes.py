"""Seeded problems whose attribute values take many shapes in ten columns."""

from dataclasses import dataclass

import numpy as np

_WIDTH = 8  # columns that may show the attribute; one more shows the class, and one nothing


def _corners(n):
    return np.eye(_WIDTH)[:n] / np.sqrt(2)


def _scattered(rng, n):
    """Points whose nearest two are 1 apart."""
    points = rng.normal(size=(n, _WIDTH))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return points / distances[distances > 0].min()


def _normal(rng, value):
    return rng.normal(size=(len(value), _WIDTH))


def blobs(rng, value, k, gap):
    return gap * _corners(k)[value] + _normal(rng, value)


def ordered(rng, value, k, gap):
    return gap * np.outer(value, np.eye(_WIDTH)[0]) + _normal(rng, value)


def two_clusters(rng, value, k, gap):
    cluster = value + k * rng.integers(2, size=len(value))
    return gap * _scattered(rng, 2 * k)[cluster] + _normal(rng, value)


def opposite_clusters(rng, value, k, gap):
    side = rng.choice([-1, 1], size=(len(value), 1), p=[0.35, 0.65])
    return gap * side * _corners(k)[value] + _normal(rng, value)


def heavy_tails(rng, value, k, gap):
    return gap * _corners(k)[value] + rng.standard_t(3, (len(value), _WIDTH)) / np.sqrt(3)


def heavy_rows(rng, value, k, gap):
    scale = np.sqrt(rng.chisquare(3, (len(value), 1)))
    return gap * _corners(k)[value] + _normal(rng, value) / scale


def ordered_heavy(rng, value, k, gap):
    return gap * np.outer(value, np.eye(_WIDTH)[0]) + rng.standard_t(3, (len(value), _WIDTH))


def unequal_spreads(rng, value, k, gap):
    spreads = rng.permutation(np.linspace(0.5, 1.5, k))
    return gap * _corners(k)[value] + spreads[value, None] * _normal(rng, value)


def rings(rng, value, k, gap):
    x, angle = _normal(rng, value), rng.uniform(0, 2 * np.pi, len(value))
    x[:, :2] += gap * value[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return x


def skewed(rng, value, k, gap):
    return gap * _corners(k)[value] + rng.lognormal(0, 0.8, (len(value), _WIDTH)) / 1.3


def alternating(rng, value, k, gap):
    return ordered(rng, value + k * rng.integers(2, size=len(value)), 2 * k, gap)


def yes_or_no(rng, value, k, gap):
    return (blobs(rng, value, k, gap) > gap / 3).astype(float)


def on_a_circle(rng, value, k, gap):
    x, angle = _normal(rng, value), 2 * np.pi * value / k
    x[:, :2] += gap / (2 * np.sin(np.pi / k)) * np.column_stack([np.cos(angle), np.sin(angle)])
    return x


USUAL_SHAPES = (
    *(blobs, ordered, two_clusters, opposite_clusters),
    *(heavy_tails, heavy_rows, ordered_heavy, unequal_spreads),
)
OTHER_SHAPES = (rings, skewed, alternating, yes_or_no, on_a_circle)


@dataclass(frozen=True)
class Problem:
    shape: object
    n_values: int
    n_rows: int
    gap: float  # between the nearest clusters, in standard deviations
    seed: int
    agreement: float = 0.6  # how often the class follows the attribute
    uneven: bool = False  # the largest value has four times the rows of the smallest
    rotated: bool = False

    @classmethod
    def drawn(cls, seed, shapes=USUAL_SHAPES):
        rng = np.random.default_rng([seed, 0])
        return cls(
            shapes[seed % len(shapes)],
            int(rng.choice([2, 2, 3, 4, 5, 6])),
            int(rng.choice([300, 1000, 3000], p=[0.3, 0.45, 0.25])),
            int(rng.integers(2, 7)),
            seed,
            float(rng.choice([0, 0.6, 0.85])),
            *(bool(flag) for flag in rng.integers(2, size=2)),
        )

    def rows(self, n_test=0):
        """(x, y, attribute). In the `n_test` rows at the end the class ignores the attribute."""
        rng, k, n = np.random.default_rng([self.seed, 1]), self.n_values, self.n_rows + n_test
        shares = rng.permutation(np.linspace(1, 4 if self.uneven else 1, k))
        value = rng.choice(k, n, p=shares / shares.sum())
        follows = (rng.random(n) < self.agreement) & (np.arange(n) < self.n_rows)
        y = np.where(follows, value % 2, rng.integers(2, size=n))
        others = rng.normal(size=(n, 2)) + np.outer(y, [2, 0])
        x = np.hstack([self.shape(rng, value, k, self.gap), others])
        if self.rotated:
            x = x @ np.linalg.qr(rng.normal(size=(x.shape[1],) * 2))[0]
        return x, y, value
