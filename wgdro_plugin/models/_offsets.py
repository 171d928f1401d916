"""The decision rule of any classifier: offsets to its logits that suit the worst group."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

_SOFTNESS = 0.01  # accuracies this near to the worst share the blame
_PULL = 1e-4  # toward the starting offsets, where the groups are indifferent


def worst_group_offsets(logits: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups` are the memberships (rows, groups) of rows that the model was not trained on.

    Hits are smoothed, first widely so that the search sees far, then as a kernel estimate would.
    """
    n, k = logits.shape
    shares, rows = groups / groups.sum(0), np.arange(n)
    centred = logits - logits.mean(1, keepdims=True)
    spread = (
        float(np.median(np.abs(centred - np.median(centred, 0)))) or float(centred.std()) or 1.0
    )
    scores, offsets = centred / spread, np.zeros(k)

    def loss(offsets: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        others = (scores + offsets) / width
        own, others[rows, y] = others[rows, y], -np.inf
        hits = expit(own - logsumexp(others, axis=1))
        misses = -(hits @ shares) / _SOFTNESS
        slope = (shares @ softmax(misses)) * hits * (1 - hits) / width
        gradient = slope @ softmax(others, axis=1) - np.bincount(y, slope, k)
        value = _SOFTNESS * logsumexp(misses) + _PULL * offsets @ offsets / 2
        return value, gradient + _PULL * offsets

    for width in (0.5, min(0.5, 0.5 * float(groups.sum(0).min()) ** -0.3)):
        options = {"maxiter": 40, "gtol": 1e-4}
        offsets = minimize(loss, offsets, (width,), "L-BFGS-B", True, options=options).x
    return offsets * spread
