"""The principal components in which both the attribute probe and the linear head work."""

from dataclasses import dataclass

import numpy as np

_USUAL_COMPONENTS = 256
_WIDEST_KEPT_WHOLE = 512
_MOST_ROWS_FITTED = 20_000  # more rows hardly move the leading components
_CELLS_PER_BLOCK = 2**20
_ROWS_FOR_BOUNDS = 200
_SPARSE = 0.03  # the share of cells that are not 0
_FEWEST_MOVED = 20  # cells off the median; fewer do not show what is usual
_MOST_WILD = 0.03  # a larger share of far cells is a cluster, perhaps a minority
_WILD = 30  # times the other cells' reach from the median: 65 deviations of a normal column
_NEW_ROWS_ROOM = 1000  # times a column's range


@dataclass(frozen=True)
class Components:
    mean: np.ndarray  # (d,)
    basis: np.ndarray  # (d, k), scaled so that the components' mean variance is 1
    bounds: np.ndarray | None = None  # (2, d): cells are clipped to these

    @classmethod
    def fit(cls, x: np.ndarray, n_components: int | None = None) -> "Components":
        """Columns are standardised first, so their units do not matter. Wild cells are clipped."""
        if n_components is None:
            n_components = x.shape[1] if x.shape[1] <= _WIDEST_KEPT_WHOLE else _USUAL_COMPONENTS
        bounds, has_wild_cells = _bounds(x)
        x = x.clip(*bounds) if has_wild_cells else x
        mean, inverse_spread = _moments(x)
        reduces = min(x.shape) > 2 * n_components
        if reduces and np.count_nonzero(x[:_ROWS_FOR_BOUNDS]) < _SPARSE * x[:_ROWS_FOR_BOUNDS].size:
            # Standardised, the rare words of a text would drown the telling ones.
            inverse_spread = (inverse_spread > 0) / np.ptp(x, axis=0).clip(min=1e-30).astype(float)
        # A rare category may be absent from a sample, so narrow tables are read whole.
        if reduces and len(x) > _MOST_ROWS_FITTED:
            x = x[np.random.default_rng(0).choice(len(x), _MOST_ROWS_FITTED, replace=False)]
        standard = x - mean.astype(x.dtype)
        standard *= inverse_spread.astype(x.dtype)
        if reduces:
            from sklearn.utils.extmath import randomized_svd  # slow, and a narrow table needs none

            _, singular, directions = randomized_svd(
                standard.astype(np.float32, copy=False), n_components, n_iter=1, random_state=0
            )
        else:
            # The triangular factor has the same components, at the size of the narrower side.
            triangle = np.linalg.qr(standard, mode="r")
            _, singular, directions = np.linalg.svd(triangle, full_matrices=False)
        kept = int(np.clip(np.count_nonzero(singular > 1e-4 * singular[0]), 1, n_components))
        scale = np.sqrt(np.mean(singular[:kept] ** 2) / len(x)) or 1.0
        return cls(mean, directions[:kept].T * inverse_spread[:, None] / scale, bounds)

    def transform(self, x: np.ndarray) -> np.ndarray:
        mean, basis = self.mean.astype(x.dtype), self.basis.astype(x.dtype)
        blocks = (b if self.bounds is None else b.clip(*self.bounds) for b in _blocks(x))
        return np.concatenate([(b - mean) @ basis for b in blocks], dtype=np.float32)


def _bounds(x: np.ndarray) -> tuple[np.ndarray, bool]:
    """Limits that only wild cells pass, such as a code of 99999 among ages; and whether any does.

    In a column that has such cells, the limits are its other cells' extremes. Elsewhere they only
    keep new rows from overflowing.
    """
    extremes = np.stack([x.min(0), x.max(0)])
    with np.errstate(over="ignore"):
        bounds = extremes + _NEW_ROWS_ROOM * (extremes - extremes[::-1])
    fences = _fences(x[np.linspace(0, len(x) - 1, min(len(x), _ROWS_FOR_BOUNDS)).astype(int)])
    found = False
    for column in np.flatnonzero((extremes[0] < fences[0]) | (extremes[1] > fences[1])):
        cells = x[:, column]
        low, high = _fences(cells[:, None])[:, 0]  # the sample may have missed the column's bulk
        if len(tame := cells[(low <= cells) & (cells <= high)]) < len(cells):
            bounds[:, column], found = (tame.min(), tame.max()), True
    return bounds, found


def _fences(x: np.ndarray) -> np.ndarray:
    """Cells at the median are left out of the reach, and a sparse column gets more room."""
    columns = np.sort(np.ascontiguousarray(x.T), axis=1)
    median = columns[:, len(x) // 2]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(columns - median[:, None]), axis=1)
        n_moved = np.count_nonzero(distances, axis=1)
        n_far = np.ceil(_MOST_WILD * (n_moved - _FEWEST_MOVED).clip(min=0)).astype(int)
        reach = distances[np.arange(len(columns)), -1 - n_far]
        room = (_WILD * len(x) / n_moved.clip(min=1)).astype(x.dtype)
        return np.stack([median - room * reach, median + room * reach])


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and 1 over its standard deviation, or 0 if it is constant."""
    origin = x[0]  # measuring from a row keeps large offsets, such as dates, from costing digits
    total, squares = np.zeros((2, x.shape[1]))
    for block in _blocks(x):
        moved = block - origin
        total += moved.sum(0)
        squares += np.einsum("nd,nd->d", moved, moved, dtype=np.float64)
    spread = np.sqrt(np.maximum(squares / len(x) - (total / len(x)) ** 2, 0))
    inverse_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)
    return origin + total / len(x), inverse_spread


def _blocks(x: np.ndarray) -> list[np.ndarray]:
    return np.array_split(x, x.size // _CELLS_PER_BLOCK + 1)
