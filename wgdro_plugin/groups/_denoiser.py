"""A fitted probe and noise model, applied to rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from wgdro_plugin.data._observed import MISSING, Observed, one_hot, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._labeled import AnyProbe, positions
from wgdro_plugin.groups._likelihood import Likelihood, NoiseModel


@dataclass(frozen=True)
class Denoiser:
    values: np.ndarray  # the attribute values that it covers
    probe: AnyProbe
    model: NoiseModel
    kept: tuple[int, ...] = field(default=(), kw_only=True)  # positions whose labels stand

    def training(self, train: Split, least_noise: float = 0.0) -> np.ndarray:
        """The training rows' memberships, if at least `least_noise` of the labels is wrong."""
        floor = symmetric_transition(len(self.values), 1.0) * least_noise
        model = replace(self.model, transition=np.maximum(self._evidence, floor))
        observed = train.observed
        label = positions(observed, self.values)
        return self._spread(model.posterior(self._out_of_fold(train), observed.y, label), observed)

    def held_out(self, split: Split) -> np.ndarray:
        """Memberships for rows that the probe has not seen, whose group shares may differ."""
        scores, y = self.probe.scores(split.z), split.observed.y
        label, model = positions(split.observed, self.values), self.model
        if (rows := label != MISSING).any():
            refitted, _ = Likelihood(
                model.slopes(scores[rows]),
                y[rows],
                label[rows],
                len(model.bias),
                transition=model.transition,
                sharpness=1.0,
            ).fit()
            has_labels = np.isin(np.arange(len(model.bias)), y[rows])[:, None]
            model = replace(model, bias=np.where(has_labels, refitted.bias, model.bias))
        model = replace(model, transition=self._evidence)
        return self._spread(model.posterior(scores, y, label), split.observed)

    def prior(self, split: Split, *, trained: bool) -> np.ndarray | None:
        """(rows, attribute values): the belief without each row's own label, for reports."""
        scores = self._out_of_fold(split) if trained else self.probe.scores(split.z)
        prior = np.zeros((len(split), split.observed.space.n_attributes))
        prior[:, self.values] = self.model.prior(scores, split.observed.y)
        return prior

    @property
    def _evidence(self) -> np.ndarray:
        """T, but the label of a kept value can only be right."""
        evidence, kept = self.model.transition.copy(), list(self.kept)
        evidence[:, kept] = np.eye(len(evidence))[:, kept]
        return evidence

    def _out_of_fold(self, train: Split) -> np.ndarray:
        """A labelled row gets the score of the fold that did not see it."""
        scores = self.probe.scores(train.z)
        rows = np.flatnonzero(positions(train.observed.uncorrected(), self.values) != MISSING)
        scores[rows] = self.probe.out_of_fold[: len(rows)]
        return scores

    def _spread(self, posterior: np.ndarray, observed: Observed) -> np.ndarray:
        """Memberships from a belief over `values`. Other values and trusted labels stand."""
        attribute = observed.attribute
        belief = one_hot(attribute, observed.space.n_attributes)
        covered = ((attribute == MISSING) | np.isin(attribute, self.values)) & ~observed.trusted
        belief[np.ix_(covered, self.values)] = posterior[covered]
        return observed.space.spread(observed.y, belief)
