"""A prior from few labels, which may be chosen ones, with the help of the unlabelled rows.

Each candidate is fitted once for each fold of the labels, so that held-out labels can score it.
"""

import numpy as np

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.groups._ridge import within_class_ridge
from wgdro_plugin.groups.label_model._clusters import clusters_near, find_clusters
from wgdro_plugin.groups.label_model._labeled import Fit, Labeled
from wgdro_plugin.groups.label_model._likelihood import Parameters
from wgdro_plugin.groups.label_model._prior import Scored, posterior
from wgdro_plugin.groups.label_model._sources import Sources

_ROUNDS = 2
_MOST_UNLABELED = 20_000  # more rows hardly move the fit
_STRENGTHS = (1.0, 0.1, 10.0)  # a later one must beat the earlier ones
_LEAST_GAIN = 1.5  # in held-out log-likelihood, for a fit to replace a plainer one
_CLUSTERS_GAIN, _CLUSTERS_SHARE = 8.0, 0.5  # the share is of the best probe's gain
# Of the labels: clusters are not blamed without bound for an odd row, or for a wrong label.
_STRAY_SHARES = (0.08, 0.2, 0.4, 0.6)


def fit_few_labels(rows: Sources, label: np.ndarray, transition: np.ndarray, seed: int) -> Scored:
    """`transition` is the noise of each `label` that is not verified."""
    labeled, k = Labeled(rows, label, seed), rows.n_values
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~labeled.mask))
    kept = np.append(np.flatnonzero(labeled.mask), others[:_MOST_UNLABELED])  # labelled ones first
    some, y = rows.take(kept), rows.y[labeled.mask]
    likelihood = rows.trusting(np.where(labeled.mask[:, None], transition.T[label], 1))[kept]
    strays = _STRAY_SHARES[: None if (rows.verified[labeled.mask] == MISSING).any() else 1]

    def score(fit: Fit, strays: tuple[float, ...] = (0,)) -> float:
        beliefs = ((1 - share) * fit.prior + share / k for share in strays)
        return max(np.log((b * likelihood[: len(y)]).sum(1) + 1e-300).sum() for b in beliefs)

    def calibrated(slopes: np.ndarray) -> Fit:
        """A logistic fit of the labels to held-out scores holds however rows were chosen."""
        return labeled.fit(labeled.linear(slopes), transition)

    parts = [(labeled.z[~fold], y[~fold], labeled.targets[~fold]) for fold in labeled.folds]
    slopes = np.array([[within_class_ridge(*part, s, 1) for part in parts] for s in _STRENGTHS])
    probes, blind = [calibrated(each) for each in slopes], calibrated(0 * slopes[0])
    chosen = np.argmax([score(probe) + (probe is probes[0]) for probe in probes])
    probe, found, model = probes[chosen], [], probes[chosen].model
    for fold, own in zip(labeled.folds, slopes[chosen] @ model.slopes, strict=True):
        unseen = likelihood.copy()
        unseen[np.flatnonzero(fold)] = 1
        belief = posterior(some.z @ own + model.bias[some.context], unseen)
        found.append(find_clusters(some, own, belief, unseen, _ROUNDS))
    own, bias = np.array([f.slopes for f in found]), np.array([f.bias for f in found])
    (mean, scores), trained = labeled.linear(own), calibrated(own)
    scores += (bias - bias.mean(0))[labeled.folds.argmax(0), labeled.context]
    clusters = Fit((mean, scores), Parameters(np.eye(k), bias.mean(0), transition), labeled.context)
    # A probe's biases are tuned to the chosen rows, which flatters it beside the clusters.
    best = trained if score(trained) > score(probe) + 2 * _LEAST_GAIN else probe
    floor, own_score = score(blind), score(clusters, strays)
    gain, rival = score(best) - floor, max(score(probe), score(trained)) - floor
    if own_score - floor >= min(rival, max(_CLUSTERS_SHARE * rival, _CLUSTERS_GAIN)):
        best, gain = clusters, own_score - floor
    if gain <= _CLUSTERS_GAIN:
        # Where the attribute follows the class, a few noisy labels show little else. They still
        # point to clusters, which are their own evidence if they are distinct.
        free = clusters_near(labeled, strict=False)
        if free and score(free, strays) > floor - _CLUSTERS_GAIN:
            return Scored.of(labeled, free)
    return Scored.of(labeled, best if gain > _LEAST_GAIN else blind)
