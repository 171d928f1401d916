"""The two-stage EM: memberships from noisy and missing labels, with the noise learned."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from wgdro_plugin.data._observed import MISSING, Observed, one_hot, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._identifiability import NoiseFit
from wgdro_plugin.groups._likelihood import Likelihood, NoiseModel
from wgdro_plugin.groups._probe import Probe, fit_probes

_FEWEST_LABELS = 3  # of one value; rarer values keep their labels
_CELLS_SEARCHED = 100_000  # rows × values that choose the ridge strength
_CELLS_FITTED = 4_000_000
_POOLED = "Training labels alone could not identify the noise, so validation labels helped."
_CURE = "so the given labels are kept. If you know the rate, state it as noise_rate"


@dataclass(frozen=True)
class Denoiser:
    """A fitted probe and noise model."""

    values: np.ndarray  # the attribute values that they cover
    probe: Probe
    model: NoiseModel
    judge: NoiseModel | None = None  # for instance noise: labels that it disputes are set aside

    @property
    def finds_noise(self) -> bool:
        return bool(self.model.transition.diagonal().min() < 0.95)

    def held_out(self, split: Split) -> np.ndarray:
        """Memberships for rows that the probe has not seen, whose group shares may differ."""
        scores, y = self.probe.scores(split.z), split.observed.y
        label = self.trusted_labels(scores, split.observed)
        rows, model = label != MISSING, self.model
        if rows.any():
            refitted, _ = Likelihood(
                scores[rows],
                y[rows],
                label[rows],
                len(model.bias),
                transition=model.transition,
                sharpness=model.sharpness,
            ).fit()
            has_labels = np.isin(np.arange(len(model.bias)), y[rows])[:, None]
            model = replace(model, bias=np.where(has_labels, refitted.bias, model.bias))
        return replace(self, model=model).memberships(scores, split.observed)

    def training_scores(self, train: Split) -> np.ndarray:
        """A labelled row gets the score of the fold that did not see it."""
        scores = self.probe.scores(train.z)
        rows = np.flatnonzero(_positions(train.observed, self.values) != MISSING)
        scores[rows] = self.probe.out_of_fold[: len(rows)]
        return scores

    def trusted_labels(self, scores: np.ndarray, observed: Observed) -> np.ndarray:
        label = _positions(observed, self.values)
        if self.judge is None:
            return label
        verdict = self.judge.prior(scores, np.zeros_like(label)).argmax(1)
        return np.where(verdict == label, label, MISSING)

    def memberships(self, scores: np.ndarray, observed: Observed) -> np.ndarray:
        attribute = observed.attribute
        belief = one_hot(attribute, observed.space.n_attributes)
        covered = (attribute == MISSING) | np.isin(attribute, self.values)
        posterior = self.model.posterior(scores, observed.y, self.trusted_labels(scores, observed))
        belief[np.ix_(covered, self.values)] = posterior[covered]
        return observed.space.spread(observed.y, belief)


@dataclass(frozen=True)
class _Labeled:
    """The labelled rows of the modelled values, with their out-of-fold scores."""

    probes: list[Probe]
    y: np.ndarray
    label: np.ndarray
    n_classes: int

    def likelihood(
        self,
        probe: Probe,
        transition: np.ndarray | None = None,
        sharpness: float | None = None,
        cells: int = _CELLS_FITTED,
    ) -> Likelihood:
        n_values = probe.out_of_fold.shape[1]
        size = max(cells // n_values, 20 * n_values)
        rows = np.random.default_rng(0).permutation(len(self.y))[:size]
        return Likelihood(
            probe.out_of_fold[rows],
            self.y[rows],
            self.label[rows],
            self.n_classes,
            transition=transition,
            sharpness=sharpness,
        )

    def with_held_out(self, val: Split, values: np.ndarray) -> "_Labeled":
        """These rows and the labelled ones of `val`, whose classes get biases of their own."""
        label = _positions(val.observed, values)
        rows = label != MISSING
        probes = [
            replace(probe, out_of_fold=np.vstack([probe.out_of_fold, probe.scores(val.z[rows])]))
            for probe in self.probes
        ]
        y = np.concatenate([self.y, val.observed.y[rows] + self.n_classes])
        return _Labeled(probes, y, np.concatenate([self.label, label[rows]]), 2 * self.n_classes)

    def best_probe(self, transition: np.ndarray | None = None) -> Probe:
        """Walk from the middle ridge strength in each direction, while the likelihood rises."""

        @cache
        def loss(i: int) -> float:
            return self.likelihood(self.probes[i], transition, cells=_CELLS_SEARCHED).fit()[1]

        best = len(self.probes) // 2
        for step in (1, -1):
            while 0 <= best + step < len(self.probes) and loss(best + step) < loss(best):
                best += step
        return self.probes[best]

    def fit_with(self, transition: np.ndarray) -> tuple[Probe, NoiseModel]:
        probe = self.best_probe(transition)
        return probe, self.likelihood(probe, transition).fit()[0]

    def fit_noise(self) -> tuple[Probe, NoiseFit]:
        probe = self.best_probe()
        likelihood = self.likelihood(probe)
        model, loss = likelihood.fit()
        blind_loss = self.likelihood(probe, sharpness=0.0).fit()[1]
        interval = likelihood.rate_interval(model)
        return probe, NoiseFit(model, likelihood.rate(model), interval, blind_loss - loss)


def fit_two_stage(
    train: Split,
    val: Split | None = None,
    *,
    seed: int,
    noise_model: str = "constant",
    noise_rate: float | None = None,
) -> tuple[GroupEstimate, Denoiser]:
    """The training rows' estimate, and the means to denoise other rows."""
    observed = train.observed
    values = _modelled_values(observed)
    label = _positions(observed, values)
    rows = label != MISSING
    probes = fit_probes(train.z, label, len(values), seed)
    labeled = _Labeled(probes, observed.y[rows], label[rows], observed.space.n_classes)
    if noise_model == "instance":
        denoiser, report = _instance_noise(labeled, values, observed)
    else:
        denoiser, report = _constant_noise(labeled, values, observed, noise_rate)
        if val is not None and noise_rate is None and not report["identifiable"]:
            # Validation labels are often more numerous, or more evenly spread over the groups.
            pooled = _constant_noise(labeled.with_held_out(val, values), values, observed, None)
            if pooled[1]["identifiable"] and pooled[0].finds_noise:
                denoiser, report = pooled[0], pooled[1] | {"note": _POOLED}
    transition = np.eye(observed.space.n_attributes)
    transition[np.ix_(values, values)] = report.pop("transition")
    memberships = denoiser.memberships(denoiser.training_scores(train), observed)
    return GroupEstimate(memberships=memberships, transition=transition, **report), denoiser


def _constant_noise(
    labeled: _Labeled, values: np.ndarray, observed: Observed, stated: float | None
) -> tuple[Denoiser, dict]:
    probe, fit = labeled.fit_noise()
    model = fit.model
    rate, (low, high) = _with_contradictions(observed, fit.rate, fit.interval)
    report: dict = {"noise_rate": rate, "noise_rate_interval": (low, high)}
    if stated is not None:
        contradicted = _contradicted_share(observed)
        flips = max(stated - contradicted, 0) / (1 - contradicted or 1)
        probe, model = labeled.fit_with(symmetric_transition(len(values), flips))
        disagrees = not fit.doubt and not low <= stated <= high
        note = f"; the data point to {rate:.1%}" if disagrees else ""
        report = {"noise_rate": stated, "note": f"The noise rate is used as stated{note}."}
    elif fit.doubt:
        probe, model = labeled.fit_with(np.eye(len(values)))
        report = {
            "noise_rate": 0.0,
            "noise_rate_interval": (0.0, high if fit.reveals_attribute else 1.0),
            "note": f"The noise cannot be identified: {fit.doubt}, {_CURE}.",
        }
    report |= {"identifiable": not fit.doubt, "transition": model.transition}
    return Denoiser(values, probe, model), report


def _instance_noise(
    labeled: _Labeled, values: np.ndarray, observed: Observed
) -> tuple[Denoiser, dict]:
    """Mistakes gather on ambiguous examples, so only labels that the probe confirms are used."""
    clean = np.eye(len(values))
    no_class = np.zeros_like(labeled.y)
    probe, judge = replace(labeled, y=no_class, n_classes=1).fit_with(clean)
    verdict = judge.prior(probe.out_of_fold, no_class).argmax(1)
    agrees = verdict == labeled.label
    model, _ = Likelihood(
        probe.out_of_fold, labeled.y, verdict, labeled.n_classes, transition=clean
    ).fit()
    counts = one_hot(verdict, len(values)).T @ one_hot(labeled.label, len(values))
    counts += clean * (counts.sum(1) == 0)
    disputed = 1 - agrees.mean()
    margin = 1.96 * np.sqrt(disputed * (1 - disputed) / len(agrees))
    rate, interval = _with_contradictions(
        observed, disputed, (disputed - margin, disputed + margin)
    )
    return Denoiser(values, probe, model, judge), {
        "noise_rate": rate,
        "noise_rate_interval": interval,
        "transition": counts / counts.sum(1, keepdims=True),
        "identifiable": True,
        "note": "The rate is the share of labels that the features dispute, rightly or not.",
    }


def _modelled_values(observed: Observed) -> np.ndarray:
    attribute = observed.attribute
    counts = np.bincount(attribute[attribute != MISSING], minlength=observed.space.n_attributes)
    frequent = counts >= _FEWEST_LABELS
    return np.flatnonzero(frequent if frequent.sum() > 1 else counts > 0)


def _positions(observed: Observed, values: np.ndarray) -> np.ndarray:
    """Each row's label as a position in `values`, or MISSING."""
    lookup = np.full(observed.space.n_attributes + 1, MISSING)
    lookup[values] = np.arange(len(values))
    return lookup[observed.attribute]


def _contradicted_share(observed: Observed) -> float:
    return float(observed.contradicted.sum() / observed.labeled.sum())


def _with_contradictions(
    observed: Observed, flips: float, interval: tuple[float, float]
) -> tuple[float, tuple[float, float]]:
    """The rate and interval of all wrong labels, from those of labels that fit their class."""
    share = _contradicted_share(observed)
    rate = share + (1 - share) * flips
    share_margin = 1.96 * (1 - flips) * np.sqrt(share * (1 - share) / observed.labeled.sum())
    below, above = np.hypot((1 - share) * (np.array(interval) - flips), share_margin)
    return float(rate), (float(max(rate - below, 0)), float(min(rate + above, 1)))
