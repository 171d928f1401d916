"""Shares of rows, and their intervals."""

import numpy as np

Z_95 = 1.96
Ends = tuple[np.ndarray, np.ndarray]


def ratio(top: np.ndarray, bottom: np.ndarray, least: float = 1e-6) -> np.ndarray:
    return top / np.where(bottom > least, bottom, np.nan)


def wilson(share: np.ndarray, rows: np.ndarray, z: float = Z_95) -> Ends:
    pull = ratio(np.array(z**2), rows, 0)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return low.clip(0, share), high.clip(share, 1)
