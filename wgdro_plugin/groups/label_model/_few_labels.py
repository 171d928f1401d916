"""A prior from few labels, which may be chosen ones, with the help of the unlabelled rows.

Each candidate is fitted once for each fold of the labels, so that held-out labels can score it.
"""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._ridge import indicator, within_class_ridge
from wgdro_plugin.groups.label_model._clusters import distinct_clusters, find_clusters
from wgdro_plugin.groups.label_model._likelihood import Likelihood
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe
from wgdro_plugin.groups.label_model._prior import Scored, posterior
from wgdro_plugin.groups.label_model._sources import Sources

_ROUNDS = 2
_MOST_UNLABELED = 20_000  # more rows hardly move the fit
_STRENGTHS = (1.0, 0.1, 10.0)  # a later one must beat the earlier ones
_LEAST_GAIN = 1.5  # in held-out log-likelihood, for a fit to replace a plainer one
_CLUSTERS_GAIN, _CLUSTERS_SHARE = 8.0, 0.5  # the share is of the best probe's gain
# Of the labels: clusters are not blamed without bound for an odd row, or for a wrong label.
_STRAY_SHARES = np.array([0.08, 0.2, 0.4, 0.6])


@dataclass(frozen=True)
class _Candidate:
    """Its logits are z · slopes[fold] + bias[fold, context]."""

    slopes: np.ndarray  # (folds, features, values)
    bias: np.ndarray  # (folds, contexts, values)
    fit: float  # the log-likelihood of the held-out labels


def fit_few_labels(
    rows: Sources, label: np.ndarray, transition: np.ndarray, units: np.ndarray, seed: int
) -> Scored:
    """`transition` is the noise of each `label` that is not verified."""
    search = _Search(rows, label, transition, units, seed)
    best, k = search.best(), rows.n_values
    slopes, bias = best.slopes.mean(0), best.bias.mean(0)
    scores = (rows.z @ slopes).astype(float)
    for fold, own_slopes, own_bias in zip(search.folds, best.slopes, best.bias, strict=True):
        own = search.labeled[fold]
        scores[own] = rows.z[own] @ own_slopes + (own_bias - bias)[rows.context[own]]
    probe = LinearProbe(slopes, np.zeros(k))
    return Scored.of(probe, np.eye(k) * slopes.any(), scores, bias, rows, label != MISSING)


class _Search:
    """Its arrays hold the labelled rows first."""

    def __init__(
        self, rows: Sources, label: np.ndarray, transition: np.ndarray, units: np.ndarray, seed: int
    ) -> None:
        self.labeled, others = np.flatnonzero(label != MISSING), np.flatnonzero(label == MISSING)
        others = np.random.default_rng(seed).permutation(others)[:_MOST_UNLABELED]
        kept, self.n_classes = np.append(self.labeled, others), rows.n_classes
        self.z, self.context, self.label = rows.z[kept], rows.context[kept], label[self.labeled]
        likelihood = np.where((label == MISSING)[:, None], 1.0, transition.T[label])
        self.likelihood, self.transition = rows.trusting(likelihood)[kept], transition
        self.y = rows.y[self.labeled]
        strata = self.y * len(transition) + self.label
        self.folds = Folds.of(units[self.labeled], strata, seed).held_out
        self.may_be_wrong = bool((rows.verified[self.labeled] == MISSING).any())

    def best(self) -> _Candidate:
        blind = self._calibrated(np.zeros((len(self.folds), self.z.shape[1], len(self.transition))))
        probes = [self._calibrated(self._ridges(self.y, strength)) for strength in _STRENGTHS]
        probe = max(probes, key=lambda one: one.fit + (one is probes[0]))
        clusters = self._clusters(probe)
        trained = self._calibrated(clusters.slopes)
        # A probe's biases are tuned to the chosen rows, which flatters it beside the clusters.
        rival = max(probe.fit, trained.fit) - blind.fit
        if clusters.fit - blind.fit >= min(rival, max(_CLUSTERS_SHARE * rival, _CLUSTERS_GAIN)):
            best = clusters
        else:
            best = trained if trained.fit > probe.fit + 2 * _LEAST_GAIN else probe
        if best.fit > blind.fit + _CLUSTERS_GAIN:
            return best
        free = self._free_clusters()
        if free is not None and free.fit > max(best.fit, blind.fit) - 3 * _LEAST_GAIN:
            return free
        return best if best.fit > blind.fit + _LEAST_GAIN else blind

    def _ridges(self, classes: np.ndarray, strength: float) -> np.ndarray:
        z, labels = self.z[: len(classes)], one_hot(self.label, len(self.transition))
        fits = (within_class_ridge(z[~f], classes[~f], labels[~f], strength, 1) for f in self.folds)
        return np.array(list(fits))

    def _calibrated(self, slopes: np.ndarray) -> _Candidate:
        """A logistic fit of the labels to held-out scores. It holds however rows were chosen."""
        n, centres = len(self.label), self.z.mean(0) @ slopes
        scores = np.zeros((n, slopes.shape[2]))
        for fold, fitted, centre in zip(self.folds, slopes, centres, strict=True):
            scores[fold] = self.z[:n][fold] @ fitted - centre
        scale, labeled = scores.std() or 1.0, (self.context[:n], self.label, 2 * self.n_classes)
        model, loss = Likelihood(scores / scale, *labeled, transition=self.transition).fit()
        bias = model.bias - (centres / scale @ model.slopes)[:, None]
        return _Candidate(slopes / scale @ model.slopes, bias, -loss)

    def _clusters(self, start: _Candidate) -> _Candidate:
        found, n = [], len(self.label)
        beliefs = np.zeros((n, len(self.transition)))
        for fold, slopes, bias in zip(self.folds, start.slopes, start.bias, strict=True):
            likelihood = self.likelihood.copy()
            likelihood[np.flatnonzero(fold)] = 1
            belief = posterior(self.z @ slopes + bias[self.context], likelihood)
            rows = self.z, self.context, self.n_classes
            found.append(find_clusters(*rows, slopes, belief, likelihood, _ROUNDS))
            beliefs[fold] = found[-1].belief[:n][fold]
        slopes, bias = np.array([f.slopes for f in found]), np.array([f.bias for f in found])
        return _Candidate(slopes, bias, self._fit(beliefs))

    def _free_clusters(self) -> _Candidate | None:
        """Where the attribute follows the class, a few noisy labels show little but the class.

        They still point to clusters, which are their own evidence if they are distinct.
        """
        n, k = len(self.label), len(self.transition)
        # The first guess joins what the labels say through the features and through the class.
        centred, y = self.z - self.z.mean(0), self.context % self.n_classes
        scores = centred @ self._ridges(np.zeros(n, int), 10.0).mean(0)
        shares = indicator(self.y, self.n_classes) @ one_hot(self.label, k) + 1
        belief = posterior(scores / (2 * scores.std() or 1), shares[y])
        slopes = within_class_ridge(self.z, 0 * y, belief, 10.0, 1)
        start = slopes, one_hot((centred @ slopes).argmax(1), k)
        found = distinct_clusters(self.z, self.context, self.n_classes, *start, strict=False)
        if found is None:
            return None
        chance = found.belief[:n].mean(0) @ one_hot(self.label, k).mean(0)
        if (found.belief[:n].argmax(1) == self.label).mean() < chance + 1 / np.sqrt(n):
            return None
        slopes, bias = (np.array([part] * len(self.folds)) for part in (found.slopes, found.bias))
        return _Candidate(slopes, bias, self._fit(found.belief[:n]))

    def _fit(self, beliefs: np.ndarray) -> float:
        n, k = beliefs.shape
        strays = _STRAY_SHARES[: None if self.may_be_wrong else 1, None, None]
        chances = (((1 - strays) * beliefs + strays / k) * self.likelihood[:n]).sum(2)
        return float(np.log(chances).sum(1).max())
