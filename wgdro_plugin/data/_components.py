"""The principal components in which both the attribute probe and the linear head work."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

_USUAL_COMPONENTS = 256
_WIDEST_KEPT_WHOLE = 512
_MOST_ROWS_FITTED = 20_000  # more rows hardly move the leading components
_ROWS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Components:
    mean: np.ndarray  # (d,)
    basis: np.ndarray  # (d, k), scaled so that the components' mean variance is 1

    @classmethod
    def fit(cls, x: np.ndarray, n_components: int | None = None) -> "Components":
        """Columns are standardised first, so their units do not matter."""
        if n_components is None:
            n_components = x.shape[1] if x.shape[1] <= _WIDEST_KEPT_WHOLE else _USUAL_COMPONENTS
        mean = x.mean(0, dtype=np.float64)
        blocks = _blocks(x)
        spread = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in blocks) / len(x))
        varies = x.max(0) > x.min(0)
        inverse_spread = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS_FITTED]
        sample = np.concatenate(
            [((x[part] - mean) * inverse_spread).astype(np.float32) for part in _blocks(rows)]
        )
        if min(sample.shape) > 2 * n_components:
            _, singular, directions = randomized_svd(
                sample, n_components, n_oversamples=32, n_iter=2, random_state=0
            )
        else:
            _, singular, directions = np.linalg.svd(sample, full_matrices=False)
        kept = int(np.clip(np.count_nonzero(singular > 1e-4 * singular[0]), 1, n_components))
        scale = np.sqrt(np.mean(singular[:kept] ** 2) / len(sample)) or 1.0
        return cls(mean, directions[:kept].T * inverse_spread[:, None] / scale)

    def transform(self, x: np.ndarray) -> np.ndarray:
        basis = self.basis.astype(np.float32)
        return np.concatenate([(b - self.mean).astype(np.float32) @ basis for b in _blocks(x)])


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _ROWS_PER_BLOCK + 1)
