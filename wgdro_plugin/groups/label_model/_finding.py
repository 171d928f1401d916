"""What the labels and the features show by themselves, before any verified row is read."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin.data._observed import MISSING, one_hot, symmetric_transition
from wgdro_plugin.groups.label_model._clusters import clusters_near, is_embedding, may_be_attribute
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._constant import ConstantNoise, fit_constant, fit_mistakes
from wgdro_plugin.groups.label_model._labeled import Labeled
from wgdro_plugin.groups.label_model._prior import Scored, posterior
from wgdro_plugin.groups.label_model._sources import Sources, share_wrong

FEW_LABELS, _FEWEST_COMPARED = 600, 20
_FEWEST_FOR_KERNEL, _MOST_VALUES_FOR_KERNEL = 100, 24
_LEAST_UNEXPLAINED = 0.05  # of the labels: clean ones stray this far from their clusters
_MOST_DRIFT = 1.6  # the labels that clusters dispute, over those that the best probe does
_MOST_LOSS = 0.015  # in log-likelihood a row, by which a table's clusters may trail that probe
_LEAST_UNEVEN, _LEAST_GAIN = 0.02, 8.0
_TRUSTED_RATE, VOTE_RATE = 0.005, 0.1  # assumed at first


@dataclass(frozen=True)
class Finding:
    labeled: Labeled
    noise: ConstantNoise
    scored: Scored
    critic: Scored  # its disputes bound the rate: the best probe, or clusters that may be right
    confusion: Confusion
    basis: str = "features"  # what shows the mistakes; or "clusters", "votes" or "stated"

    @property
    def likelihood(self) -> np.ndarray:
        return self.confusion.likelihood(self.labeled.rows, self.scored.logits)

    def refined(self, basis: str, start: np.ndarray, scored: Scored) -> "Finding":
        confusion = Confusion.fit(self.labeled.rows, scored, start, basis != "features")
        return replace(self, scored=scored, confusion=confusion, basis=basis)

    def rate_and_fit(self) -> tuple[float, float]:
        """The share of wrong labels, and the labels' mean log-likelihood."""
        rows, likelihood = self.labeled.rows, self.likelihood
        logits = self.scored.adapted(rows, likelihood)
        chances = (posterior(logits) * likelihood).sum(1)[self.labeled.mask]
        return share_wrong(rows.labels, posterior(logits, likelihood)), np.log(chances).mean()


def find_mistakes(
    rows: Sources, features: np.ndarray, has_column: bool, noise_model: str, seed: int
) -> Finding:
    """Those that fall anywhere; and any others, where clusters or other sources show them."""
    found, k = _constant(Labeled(rows, rows.label, seed)), rows.n_values
    apart = None if rows.overlap else _by_split(found, seed)
    if apart and apart.noise.least_rate > _LEAST_UNEVEN and noise_model != "instance":
        return apart
    if found.noise.least_rate > _LEAST_UNEVEN and not found.noise.kept.any():
        uneven = found.refined("features", found.likelihood, found.scored)
        gain = (uneven.rate_and_fit()[1] - found.rate_and_fit()[1]) * len(found.labeled.sample)
        found = uneven if gain > _LEAST_GAIN + uneven.confusion.tables.size / 2 else found
    # Labelling rules may share their mistakes, which only an embedding's clusters show safely.
    if k > 1 and noise_model != "constant" and (is_embedding(features) or not rows.overlap):
        found = _with_clusters(found, features, is_stated=noise_model == "instance")
    if not rows.overlap or found.basis == "clusters":
        return apart if apart and found.basis != "clusters" else found
    scored, rates = found.scored, np.full(rows.labels.shape[1], VOTE_RATE)
    if has_column:
        rates[best := _most_telling(rows, posterior(scored.logits))] = _TRUSTED_RATE
        label = np.where(rows.labels[:, best] == MISSING, rows.label, rows.labels[:, best])
        scored = _constant(Labeled(rows, label, seed)).scored if best else scored
    start = Confusion(np.array([[symmetric_transition(k, rate)] for rate in rates]), np.empty(0))
    return found.refined("votes", start.likelihood(rows, scored.logits), scored)


def _most_telling(rows: Sources, prior: np.ndarray) -> int:
    """The source that follows the class and features best; the first, unless another clearly does.

    Two sources that differ cannot say which of them errs.
    """
    scores: list[float] = []
    for label in rows.labels.T:
        own = label != MISSING
        given, shown = (a - a.mean(0) for a in (one_hot(label[own], rows.n_values), prior[own]))
        correlation = (given * shown).sum() / (np.linalg.norm(given) * np.linalg.norm(shown) or 1)
        scores.append(correlation + (-1 if scores else 1) / np.sqrt(own.sum()))
    return int(np.argmax(scores))


def _constant(labeled: Labeled) -> Finding:
    k = labeled.rows.n_values
    # Few labels cannot tell one-way mistakes from a value that only sometimes shows.
    is_free = k == 2 and len(labeled.sample) > FEW_LABELS
    pattern = np.array([[0, 1], [2, 0]]) if is_free else 1 - np.eye(k, dtype=int)
    fits = [fit_mistakes(labeled, labeled.ridge_probe(), pattern)]
    if 1 < k <= _MOST_VALUES_FOR_KERNEL and len(labeled.sample) >= _FEWEST_FOR_KERNEL:
        fits.append(fit_mistakes(labeled, labeled.kernel_probe(fits[0].scored), pattern))
    noise = fit_constant(labeled, fits, pattern, seeks_pairs=k > 2)
    scored = Scored.of(labeled, noise.fit)
    return Finding(labeled, noise, scored, scored, Confusion.constant(noise.transition))


def _by_split(pooled: Finding, seed: int) -> Finding | None:
    """If one rate fails to explain both splits, as where only the validation labels are clean."""
    labeled, fit, rows = pooled.labeled, pooled.noise.fit, pooled.labeled.rows
    shown, split = fit.prior.argmax(1), rows.split[labeled.mask]
    excess = (labeled.label == shown) - (fit.prior * fit.model.transition.T[shown]).sum(1)
    if min(sizes := np.bincount(split, minlength=2)) < _FEWEST_COMPARED:
        return None
    error = np.sqrt(excess.var() * (1 / sizes).sum())
    if np.ptp(np.bincount(split, excess) / sizes) < 3 * error + _LEAST_UNEVEN:
        return None
    found = _constant(Labeled(rows, np.where(rows.split == 0, rows.label, MISSING), seed))
    scored = (pooled if pooled.noise.least_rate else found).scored  # more labels teach it better
    found = found.refined("features", np.ones_like(scored.logits), scored)
    found.confusion.tables[:, : rows.n_classes] = found.noise.transition  # the training strata
    return found


def _with_clusters(plain: Finding, features: np.ndarray, is_stated: bool) -> Finding:
    """Where the attribute is a cluster of the inputs, a label that leaves its cluster is wrong."""
    labeled, noise, (rate, fit) = plain.labeled, plain.noise, plain.rate_and_fit()
    disputed, (prior, logits) = (noise.fit.prior.argmax(1) != labeled.label).mean(), plain.scored
    room, unread = (disputed - rate - _LEAST_UNEXPLAINED) / 2, np.ones_like(logits)
    if is_stated:  # the user says that the input shows the attribute, be it in no clusters
        sharp = Scored(replace(prior, slopes=3 * prior.slopes, bias=3 * prior.bias), 3 * logits)
        near = clusters_near(labeled)
        return plain.refined("clusters", unread, Scored.of(labeled, near) if near else sharp)
    if room <= 0 or noise.unseen.all() or not (near := clusters_near(labeled, room)):
        return plain
    mended = plain.refined("clusters", unread, clusters := Scored.of(labeled, near))
    own_rate, own_fit = mended.rate_and_fit()
    # In a table, a clean label may well follow a rule of its own that is near to a cluster.
    fits_table = own_fit > fit - _MOST_LOSS and not noise.telling.any()
    if not (is_embedding(features) or (fits_table and may_be_attribute(features, clusters))):
        return plain
    return mended if own_rate <= _MOST_DRIFT * disputed + 0.02 else replace(plain, critic=clusters)
