"""The group estimators that read no label. `--help` reads them: import nothing heavy."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from wgdro_plugin._alignment import covariance_distance
from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED, Setting
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split

_PARTS = 10
PERIODS = Setting("periods", int, 2, "into which the training span is cut", within="[2, 10]")
LATENT_DOMAINS = Setting(
    "latent_domains",
    int,
    3,
    "how many hidden domains are sought",
    within="[2, 100]",
    search=lambda random: random.randint(2, 11),
)
CLASS_REVERSAL = Setting(
    "latent_class_reversal",
    float,
    0.1,
    "how hard the class is hidden from the search for domains",
    within="[0, inf)",
    search=lambda random: 10 ** random.uniform(-1, 1),
)


@register
class XRM(GroupEstimator):
    seed = SEED
    reads_labels = False
    selection = "inferred"

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        from wgdro_plugin.discovery._xrm import fit_xrm

        return fit_xrm(train, self.seed), None


@register
class Periods(GroupEstimator):
    """AdaRNN's (Du et al. 2021): the most unlike stretches of rows, which are in time order."""

    n_periods = PERIODS
    settings = (n_periods,)
    reads_labels = False

    def memberships(self, train: "Split") -> np.ndarray:
        if len(train) < 2 * _PARTS:
            raise InputError(f"periods need {2 * _PARTS} training rows or more. Give a longer span")
        steps = _steps(train)

        def unlikeness(cuts: list[int]) -> float:
            spans = pairwise([0, *sorted(cuts), len(steps)])
            return covariance_distance([steps[a:b].reshape(-1, steps.shape[2]) for a, b in spans])

        free = [len(steps) * part // _PARTS for part in range(1, _PARTS)]
        cuts: list[int] = []
        for _ in range(self.n_periods - 1):
            cuts.append(max(free, key=lambda cut: unlikeness([*cuts, cut])))
            free.remove(cuts[-1])
        return one_hot(np.digitize(np.arange(len(steps)), sorted(cuts)), self.n_periods)


@register
class Latent(GroupEstimator):
    """DIVERSIFY's latent domains, sought in the principal components."""

    seed, n_domains, reversal = SEED, LATENT_DOMAINS, CLASS_REVERSAL
    settings = (n_domains, reversal)
    reads_labels = False

    def memberships(self, train: "Split") -> np.ndarray:
        from wgdro_plugin.discovery._latent_domains import latent_memberships

        return latent_memberships(
            train.z, train.observed.y, self.n_domains, self.reversal, self.seed or 0
        )


def _steps(train: "Split") -> np.ndarray:
    """(rows, time, channels), in units that weigh the channels alike."""
    x = train.inputs
    if not isinstance(x, np.ndarray) or x.ndim != 3:
        return train.z[:, None]
    x = np.ascontiguousarray(x.swapaxes(1, 2))
    mean, spread = x.mean((0, 1), np.float64), x.std((0, 1), np.float64)
    return ((x - mean) / np.where(spread > 0, spread, 1)).astype(np.float32)
