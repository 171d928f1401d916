"""Mistakes that gather on ambiguous examples: a label counts only if the probe confirms it."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge

from wgdro_plugin.data._observed import MISSING, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._labeled import Labeled, positions
from wgdro_plugin.groups._likelihood import Likelihood, NoiseModel

_BALANCED_RIDGE = 1e4
_CURVED_SHARE = 0.7
_LEAST_AGREEMENT = 0.75  # of the second probe with the first, on each value


@dataclass(frozen=True)
class InstanceDenoiser(Denoiser):
    judge: NoiseModel  # reads the probe's scores without the class
    balanced_centre: np.ndarray
    balanced_weights: np.ndarray | None  # None where a straight line would lose a value

    def training(self, train: Split, least_noise: float = 0.0) -> np.ndarray:
        scores, observed = self._out_of_fold(train), train.observed
        label = positions(observed, self.values)
        if least_noise:  # to rank labels, which needs the judge's degrees of doubt
            return self._spread(self.judge.prior(scores, np.zeros_like(label)), observed)
        confirmed = np.where(_verdicts(self.judge, scores) == label, label, MISSING)
        return self._spread(self.model.posterior(scores, observed.y, confirmed), observed)

    def held_out(self, split: Split) -> np.ndarray:
        """By a second probe. The first leans on the class, and so misjudges the small groups."""
        if self.balanced_weights is None:
            verdict = _verdicts(self.judge, self.probe.scores(split.z))
        else:
            verdict = ((split.z - self.balanced_centre) @ self.balanced_weights).argmax(1)
        return self._spread(one_hot(verdict, len(self.values)), split.observed)


def fit_instance_noise(labeled: Labeled) -> tuple[InstanceDenoiser, np.ndarray]:
    """The denoiser, and how often each verdict (rows) met each label (columns)."""
    n_values = len(labeled.values)
    clean = np.eye(n_values)
    classless = replace(labeled, y=np.zeros_like(labeled.y), n_classes=1)
    straight = classless.fit_straight(transition=clean)
    curved = classless.fit_curved(straight, transition=clean)
    disputed = [
        (_verdicts(fit.model, fit.probe.out_of_fold) != labeled.label).mean()
        for fit in (straight, curved)
    ]
    # A curved probe can learn the very mistakes, so it serves only where a straight one fails.
    fit = curved if disputed[1] < _CURVED_SHARE * disputed[0] else straight
    probe, judge = fit.probe, fit.model
    verdict = _verdicts(judge, probe.out_of_fold)
    model, _ = Likelihood(
        probe.out_of_fold, labeled.y, verdict, labeled.n_classes, transition=clean
    ).fit()
    z, cell = labeled.z, labeled.y * n_values + verdict
    weights = 1 / np.bincount(cell)[cell]
    ridge = Ridge(_BALANCED_RIDGE).fit(z, clean[verdict], weights / weights.mean())
    centre, coefficients = np.average(z, 0, weights), ridge.coef_.reshape(n_values, -1).T
    repeated = ((z - centre) @ coefficients).argmax(1) == verdict
    is_straight = (repeated @ clean[verdict] >= _LEAST_AGREEMENT * clean[verdict].sum(0)).all()
    balanced = coefficients if is_straight else None
    denoiser = InstanceDenoiser(labeled.values, probe, model, judge, centre, balanced)
    return denoiser, clean[verdict].T @ clean[labeled.label]


def _verdicts(judge: NoiseModel, scores: np.ndarray) -> np.ndarray:
    return judge.prior(scores, np.zeros(len(scores), int)).argmax(1)
