"""What the labels and the features show by themselves, before any verified row is read."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import one_hot, symmetric_transition
from wgdro_plugin.groups._ridge import within_class_ridge
from wgdro_plugin.groups.label_model._clusters import distinct_clusters
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._constant_noise import fit_constant_noise, rate_interval
from wgdro_plugin.groups.label_model._likelihood import plain_pattern
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe
from wgdro_plugin.groups.label_model._prior import Scored, posterior
from wgdro_plugin.groups.label_model._probes import Probes
from wgdro_plugin.groups.label_model._sources import Sources, share_wrong

_MOST_CELLS_CLUSTERED = 60_000  # rows × values
_LEAST_UNEXPLAINED = 0.05  # of the labels: clean ones stray this far from their clusters
_MOST_DRIFT = 1.6  # the labels that clusters dispute, over those that the best probe does
_MOST_LOSS = 0.015  # in log-likelihood a row, by which a table's clusters may trail that probe
# Where the data cannot tell which of two sources errs, the attribute's own column is trusted.
_FIRST_RATES = {"column": 0.005, "vote": 0.1}
_SHARPENED = 3.0
_ROUNDS = 3
_LEAST_BY_CLASS, _LEAST_GAIN = 0.02, 8.0
_MOST_CATEGORIES, _EMBEDDING_WIDTH = 12, 128


@dataclass(frozen=True)
class Finding:
    """`basis` says what identifies the mistakes: "features", "clusters", "votes" or "stated"."""

    scored: Scored
    confusion: Confusion
    basis: str
    rate: float
    interval: tuple[float, float]
    unseen: np.ndarray  # per value: it keeps its labels, as the features do not single it out
    telling: np.ndarray  # per value: it keeps them, as they tell about the class


def from_votes(probes: Probes, has_column: bool, features: np.ndarray) -> Finding:
    """Sources whose mistakes are independent identify each other's.

    Labelling rules may share theirs, which the clusters of an embedding then show.
    """
    if _is_embedding(features):
        found = from_one_source(probes, "auto", features)
        if found.basis == "clusters":
            return found
    rows, k = probes.rows, probes.rows.n_values
    fit, rates = probes.fit_with(np.eye(k)), np.full(rows.labels.shape[1], _FIRST_RATES["vote"])
    rates[0] = _FIRST_RATES["column" if has_column else "vote"]
    tables = np.array([[symmetric_transition(k, rate)] for rate in rates])
    likelihood = Confusion(tables).likelihood(rows, np.ones((len(rows.y), k)))
    for _ in range(_ROUNDS):
        evidence, unread = rows.trusting(likelihood), np.ones((k, k))
        fit = probes.fit(fit.probe, fit.scores, fit.model, evidence=evidence, transition=unread)
        scored = probes.scored(fit)
        logits = scored.prior.adapted(scored.logits, rows, rows.trusting(likelihood))
        confusion = Confusion.fit(rows, scored.logits, likelihood, logits)
        likelihood = confusion.likelihood(rows, scored.logits)
    rate, nothing = share_wrong(rows.labels, posterior(logits, likelihood)), np.zeros(k, bool)
    return Finding(scored, confusion, "votes", rate, (rate / 2, 2 * rate), nothing, nothing)


def from_stated_rate(probes: Probes, rate: float, features: np.ndarray) -> Finding:
    """Its `rate` and `interval` stay those that the data show."""
    k, shown = probes.rows.n_values, from_one_source(probes, "constant", features)
    transition, nothing = symmetric_transition(k, rate), np.zeros(k, bool)
    scored, confusion = probes.scored(probes.fit_with(transition)), Confusion.constant(transition)
    return Finding(scored, confusion, "stated", shown.rate, shown.interval, nothing, nothing)


def from_one_source(probes: Probes, noise_model: str, features: np.ndarray) -> Finding:
    """Mistakes that fall anywhere; and, where the attribute is a cluster, any others."""
    rows, k = probes.rows, probes.rows.n_values
    noise = fit_constant_noise(probes, plain_pattern(k), seeks_pairs=k > 2)
    scored, transition = probes.scored(noise.fit), noise.fit.model.transition
    confusion = Confusion.constant(transition).keeping(noise.unseen | noise.telling)
    prior = noise.fit.model.prior(noise.fit.scores, probes.context)
    disputed = float((prior.argmax(1) != probes.label).mean())
    interval = rate_interval(noise, probes)
    found = Finding(
        scored, confusion, "features", noise.rate, interval, noise.unseen, noise.telling
    )
    if noise.least_rate > _LEAST_BY_CLASS:
        found = _by_class(rows, found)
    if rows.n_values < 2 or noise_model == "constant":
        return found
    unexplained, is_stated = disputed - found.rate, noise_model == "instance"
    clusters = None
    if is_stated or (unexplained >= _LEAST_UNEXPLAINED and not noise.unseen.all()):
        clusters = _clusters(rows, 1.0 if is_stated else (unexplained - _LEAST_UNEXPLAINED) / 3)
    if clusters is not None:
        mended, fit = _by_clarity(rows, clusters, found)
        is_near = mended.rate <= _MOST_DRIFT * disputed + 0.02
        own_fit = np.log((prior * transition.T[probes.label]).sum(1)).mean()
        # In a table, a clean label may well follow a rule of its own that is near to a cluster.
        is_safe = is_stated or _is_embedding(features)
        is_safe = is_safe or not (
            fit < own_fit - _MOST_LOSS or noise.telling.any() or _are_categories(features, clusters)
        )
        if is_near and is_safe:
            return mended
        if is_safe:  # the features may have learned a rule that is wrong
            found = replace(found, interval=(found.interval[0], mended.interval[1]))
    return _by_clarity(rows, _sharpened(scored, rows), found)[0] if is_stated else found


def _by_class(rows: Sources, constant: Finding) -> Finding:
    """Mistakes that differ between the classes, if the labels clearly say so."""
    scored, kept = constant.scored, constant.unseen | constant.telling
    start = constant.confusion.likelihood(rows, scored.logits)
    confusion, rate, fit = refined(rows, scored, start)
    gain = (fit - _fit_of(rows, scored, start)[1]) * (rows.label != MISSING).sum()
    if kept.any() or gain < _LEAST_GAIN + confusion.tables.size / 2:
        return constant
    low, high = constant.interval
    interval = (min(low, rate), max(high, rate))
    return replace(constant, confusion=confusion, rate=rate, interval=interval)


def _clusters(rows: Sources, most_overlap: float) -> Scored | None:
    """The labels say where to start, and are not read again."""
    k, labeled = rows.n_values, rows.label != MISSING
    own = np.random.default_rng(0).permutation(len(labeled))[: _MOST_CELLS_CLUSTERED // k]
    z, labels, seen = rows.z[own], one_hot(rows.label[own], k), labeled[own]
    slopes = within_class_ridge(z[seen], rows.y[own][seen], labels[seen], 0.3, 5)
    belief = np.where(seen[:, None], labels, 1 / k)
    found = distinct_clusters(z, rows.context[own], rows.n_classes, slopes, belief, most_overlap)
    if found is None or ((labels.T @ found.belief).argmax(1) != np.arange(k)).any():
        return None  # the latter would lose a value
    probe = LinearProbe(found.slopes, np.zeros(k))
    return Scored.of(probe, np.eye(k), probe.scores(rows.z), found.bias, rows, labeled)


def _is_measured(x: np.ndarray) -> np.ndarray:
    """Per column: whether it holds more than a few values."""
    sample = np.sort(x[:: max(len(x) // 200, 1)], axis=0)
    return (np.diff(sample, axis=0) != 0).sum(0) >= _MOST_CATEGORIES


def _is_embedding(x: np.ndarray) -> bool:
    """Many measured columns, as from a pretrained network, whose clusters are real things."""
    return bool(_is_measured(x).sum() >= _EMBEDDING_WIDTH)


def _are_categories(x: np.ndarray, clusters: Scored) -> bool:
    """Whether columns of categories explain the clusters, which are then no hidden attribute."""
    step = max(len(x) // 2000, 1)
    columns = x[::step, ~_is_measured(x)]
    belief = softmax(clusters.logits[: len(x) : step], axis=1)
    columns, belief = columns - columns.mean(0), belief - belief.mean(0)
    residual = belief - columns @ np.linalg.lstsq(columns, belief)[0]
    return bool(np.square(residual).sum() < np.square(belief).sum() / 2)


def _sharpened(scored: Scored, rows: Sources) -> Scored:
    """For a user who says that the input shows the attribute, although it forms no clusters."""
    prior, labeled = scored.prior, rows.label != MISSING
    scores, bias = scored.logits - prior.bias[rows.y], _SHARPENED * np.tile(prior.bias, (2, 1))
    sharp = Scored.of(prior.probe, _SHARPENED * np.eye(rows.n_values), scores, bias, rows, labeled)
    return sharp._replace(prior=replace(sharp.prior, slopes=_SHARPENED * prior.slopes))


def _by_clarity(rows: Sources, scored: Scored, plain: Finding) -> tuple[Finding, float]:
    """The mistakes if `scored` is right, and the labels' mean log-likelihood then."""
    confusion, rate, fit = refined(rows, scored, np.ones_like(scored.logits))
    nothing, interval = np.zeros_like(plain.unseen), (rate / 2, max(plain.interval[1], 1.25 * rate))
    return Finding(scored, confusion, "clusters", rate, interval, nothing, nothing), fit


def refined(
    rows: Sources, scored: Scored, likelihood: np.ndarray
) -> tuple[Confusion, float, float]:
    """By EM from `likelihood`: the confusion, the rate, and the labels' mean log-likelihood."""
    for _ in range(_ROUNDS):
        logits = scored.prior.adapted(scored.logits, rows, likelihood)
        confusion = Confusion.fit(rows, scored.logits, likelihood, logits)
        likelihood = confusion.likelihood(rows, scored.logits)
    return confusion, *_fit_of(rows, scored, likelihood)


def _fit_of(rows: Sources, scored: Scored, likelihood: np.ndarray) -> tuple[float, float]:
    logits = scored.prior.adapted(scored.logits, rows, likelihood)
    chances = (softmax(logits, axis=1) * likelihood).sum(1)[rows.label != MISSING]
    return share_wrong(rows.labels, posterior(logits, likelihood)), float(
        np.log(chances + 1e-300).mean()
    )
