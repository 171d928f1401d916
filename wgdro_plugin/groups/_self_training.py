"""Attribute logits from a few labels, with the help of the unlabelled rows where they do help.

Each fit is made once for each fold of the labels, so that held-out labels can judge it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from wgdro_plugin.data._observed import MISSING, one_hot
from wgdro_plugin.groups._likelihood import Likelihood
from wgdro_plugin.groups._ridge import indicator, within_class_ridge

_STRENGTHS = (1.0, 0.1, 10.0)  # a later one must beat the earlier ones
_ROUND_STRENGTH, _ROUNDS, _MIXTURE_STEPS = 0.3, 2, 15
_LEAST_GAIN = 1.5  # in held-out log-likelihood, for a fit to replace a plainer one
_LEAST_MIXTURE_GAIN, _LEAST_MIXTURE_SHARE = 8.0, 0.5  # the share is of the best probe's gain
_STRAY_SHARE = 0.08  # of the labels: a mixture is not blamed without bound for an odd row


@dataclass(frozen=True)
class Rows:
    """The labelled rows come first."""

    z: np.ndarray
    y: np.ndarray
    context: np.ndarray  # the class and the split: each has its own shares of the values
    n_contexts: int
    label: np.ndarray  # MISSING where unlabelled
    evidence: np.ndarray  # (rows, values): the chance of a row's label under each true value
    transition: np.ndarray
    folds: np.ndarray  # (folds, labelled rows): a mask for each


@dataclass(frozen=True)
class Logits:
    """z · slopes[fold] + bias[fold, context]. Each fold's have not seen its labels."""

    slopes: np.ndarray  # (folds, features, values)
    bias: np.ndarray  # (folds, contexts, values)
    gain: float  # in the held-out labels' log-likelihood, over a fit that ignores the features

    @property
    def is_blind(self) -> bool:
        return not self.slopes.any()


def fit_logits(rows: Rows) -> Logits:
    n_labeled = rows.folds.shape[1]
    blank = np.zeros((len(rows.folds), rows.z.shape[1], len(rows.transition)))
    blind = _calibrated(rows, blank, 0.0)
    base, z, y = blind.gain, rows.z[:n_labeled], rows.y[:n_labeled]
    labels, probes = one_hot(rows.label[:n_labeled], len(rows.transition)), []
    for strength in _STRENGTHS:
        slopes = [within_class_ridge(z[~f], y[~f], labels[~f], strength, 1) for f in rows.folds]
        probes.append(_calibrated(rows, np.array(slopes), base))
    probe = max(probes, key=lambda fit: fit.gain + (fit is probes[0]))
    mixture = _self_trained(rows, probe, base)
    trained = _calibrated(rows, mixture.slopes, base)
    # A probe's biases are tuned to the chosen rows, which flatters it beside the mixture.
    rival = max(probe.gain, trained.gain)
    if mixture.gain >= min(rival, max(_LEAST_MIXTURE_SHARE * rival, _LEAST_MIXTURE_GAIN)):
        best = mixture
    else:
        best = trained if trained.gain > probe.gain + 2 * _LEAST_GAIN else probe
    return best if best.gain > _LEAST_GAIN else blind


def _calibrated(rows: Rows, slopes: np.ndarray, base: float) -> Logits:
    """A logistic fit of the labels to their held-out scores. It holds however rows were chosen."""
    n_labeled = rows.folds.shape[1]
    centres = rows.z.mean(0) @ slopes
    scores = np.zeros((n_labeled, slopes.shape[2]))
    for fold, fitted, centre in zip(rows.folds, slopes, centres, strict=True):
        scores[fold] = rows.z[:n_labeled][fold] @ fitted - centre
    scale = scores.std() or 1.0
    labeled = rows.context[:n_labeled], rows.label[:n_labeled], rows.n_contexts
    model, loss = Likelihood(scores / scale, *labeled, transition=rows.transition).fit()
    bias = model.bias - model.slopes(centres / scale)[:, None]
    return Logits(model.slopes(slopes / scale), bias, -loss - base)


def _self_trained(rows: Rows, start: Logits, base: float) -> Logits:
    """Rounds of a Gaussian mixture on the scores, and a group-balanced ridge on its beliefs."""
    all_slopes, all_biases, log_likelihood = [], [], 0.0
    for fold, slopes, bias in zip(rows.folds, start.slopes, start.bias, strict=True):
        hidden, evidence = np.flatnonzero(fold), rows.evidence.copy()
        evidence[hidden] = 1
        belief = posterior(rows.z @ slopes + bias[rows.context], evidence)
        for number in range(_ROUNDS + 1):
            if number:
                slopes = within_class_ridge(rows.z, rows.y, belief, _ROUND_STRENGTH, 5)
            mixing, bias, belief = _mixture(rows, rows.z @ slopes, evidence, belief)
        all_slopes.append(slopes @ mixing)
        all_biases.append(bias)
        chances = (1 - _STRAY_SHARE) * belief[hidden] + _STRAY_SHARE / belief.shape[1]
        log_likelihood += np.log((chances * rows.evidence[hidden]).sum(1)).sum()
    return Logits(np.array(all_slopes), np.array(all_biases), log_likelihood - base)


def _mixture(
    rows: Rows, scores: np.ndarray, evidence: np.ndarray, belief: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """EM for scores ~ N(the value's mean + the class's offset, one covariance).

    Returns the matrix from scores to logits, the contexts' biases, and the new belief.
    """
    n_values, n_classes = belief.shape[1], rows.n_contexts // 2
    classes, contexts = indicator(rows.y, n_classes), indicator(rows.context, rows.n_contexts)
    centre, scale = scores.mean(0), scores.std(0).mean() or 1.0
    scores = (scores - centre) / scale
    for _ in range(_MIXTURE_STEPS):
        # Least squares for the means, with the classes' offsets solved out.
        counts, sums = classes @ belief, classes @ scores
        sizes, mass = counts.sum(1, keepdims=True) + 1, counts.sum(0)
        design = np.diag(mass + 1e-6) - counts.T @ (counts / sizes)
        means = np.linalg.solve(design, belief.T @ scores - counts.T @ (sums / sizes))
        offsets = (sums - counts @ means) / sizes
        moved = scores - offsets[rows.y]
        covariance = (moved.T @ moved - means.T @ (mass[:, None] * means)) / len(moved)
        mixing = np.linalg.solve(covariance + 1e-4 * np.eye(n_values), means.T)
        bias = np.log(contexts @ belief + 0.5) - (means * mixing.T).sum(1) / 2
        bias -= np.tile(offsets @ mixing, (2, 1))
        belief = posterior(scores @ mixing + bias[rows.context], evidence)
    return mixing / scale, bias - centre @ mixing / scale, belief


def posterior(logits: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    joint = np.maximum(softmax(logits, axis=1), 1e-200) * evidence
    return joint / joint.sum(1, keepdims=True)


def evidence_of(label: np.ndarray, transition: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    noisy = np.where((label == MISSING)[:, None], 1.0, transition.T[label])
    return np.where((trusted & (label != MISSING))[:, None], one_hot(label, len(transition)), noisy)
