"""The rows whose answers turn a slice into an attribute, and a guess at each answer."""

import numpy as np

from wgdro_plugin.data._evidence import MISSING

LIKE, UNLIKE = 0, 1


def slice_questions(
    scores: np.ndarray, y: np.ndarray, own_class: int, n: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `n` positions, and LIKE, UNLIKE or MISSING for each. `scores` are above 0 in the slice.

    The classes take turns, and the slice's own has half of all turns. There, rows of the slice
    alternate with random ones. In the others the trait may be common or rare, so both ends of the
    scores are asked, and random rows, for which there is no guess.
    """
    rng, guesses = np.random.default_rng([seed, 8]), np.full(len(y), MISSING)
    turn, labels = np.full(len(y), np.inf), np.unique(y)
    for label in labels:
        rows = np.flatnonzero(y == label)
        ranked, drawn = rows[np.argsort(-scores[rows], kind="stable")], rng.permutation(rows)
        if label == own_class:
            queues, pace = [ranked, drawn], 1
            guesses[rows] = np.where(scores[rows] > 0, LIKE, UNLIKE)
        else:
            queues, pace = [ranked[::-1], drawn, ranked[::-1], ranked], len(labels) - 1
            end = min(n // 4, len(rows) // 4)
            guesses[ranked[:end]], guesses[ranked[len(rows) - end :]] = LIKE, UNLIKE
        for pick in range(min(n, len(rows))):
            queue = queues[pick % len(queues)]
            turn[queue[np.isinf(turn[queue]).argmax()]] = (pick + rng.random()) * pace
    chosen = np.argsort(turn, kind="stable")[: min(n, len(y))]
    return chosen, guesses[chosen]
