"""Probabilities that hold on rows like the held-out ones. They leave the decision rule alone."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

Calibration = dict[str, list[float]]  # for each class, the slope and offset of its logit
_MAX_CELLS = 2_000_000
_PENALTY = 1.0  # of each class's slope toward their mean


def fit_calibration(
    logits: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> Calibration:
    """Platt's scaling, for any number of classes. Label smoothing keeps it finite."""
    weights = np.ones(len(y)) if weights is None else weights
    if logits.size > _MAX_CELLS:
        rows = np.random.default_rng(0).permutation(len(y))[: _MAX_CELLS // logits.shape[1]]
        logits, y, weights = logits[rows], y[rows], weights[rows]
    n, k = logits.shape
    spread = float(_centred(logits).std()) or 1.0
    scores = _centred(logits) / spread
    smoothing = 1 / (np.bincount(y, weights, k)[y] + 2)[:, None]
    is_own = y[:, None] == np.arange(k)
    wanted = weights[:, None] * np.where(is_own, 1 - smoothing, smoothing / (k - 1))

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offset = vector.reshape(2, k)
        logs, apart = log_softmax(scores * slope + offset, axis=1), slope - slope.mean()
        excess = weights[:, None] * np.exp(logs) - wanted
        gradient = np.concatenate([(excess * scores).sum(0) + _PENALTY * apart, excess.sum(0)])
        return (_PENALTY * apart @ apart / 2 - (wanted * logs).sum()) / n, gradient / n

    options = {"maxiter": 100, "ftol": 1e-10}
    best = minimize(loss, np.repeat([1.0, 0.0], k), jac=True, method="L-BFGS-B", options=options)
    return {"slope": (best.x[:k] / spread).tolist(), "offset": best.x[k:].tolist()}


def probabilities(logits: np.ndarray, calibration: Calibration | None = None) -> np.ndarray:
    if calibration is not None:
        logits = _centred(logits) * calibration["slope"] + calibration["offset"]
    return softmax(logits, axis=1)


def _centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(1, keepdims=True)
