"""Which rows an epoch visits."""

import numpy as np


def balanced_probabilities(memberships: np.ndarray) -> np.ndarray:
    """Each row's chance per draw, if a draw picks a group evenly and then one of its members."""
    mass = memberships.sum(0)
    probabilities = memberships @ np.divide(1, mass, out=np.zeros_like(mass), where=mass > 0)
    return probabilities / probabilities.sum()


def importance_corrected(memberships: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Memberships under which draws by `probabilities` give each group's usual mean loss."""
    expected_draws = len(probabilities) * probabilities[:, None]
    corrected = np.zeros_like(memberships)
    return np.divide(memberships, expected_draws, out=corrected, where=expected_draws > 0)


def epoch_batches(
    n_rows: int, probabilities: np.ndarray | None, batch_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """`n_rows` draws, by `probabilities` or as a shuffle, in batches of nearly equal size."""
    shuffle = probabilities is None
    rows = rng.permutation(n_rows) if shuffle else rng.choice(n_rows, n_rows, p=probabilities)
    return np.array_split(rows, -(-n_rows // batch_size))
