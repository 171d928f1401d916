"""Wrong attributes as people make them: one way, by class, and near the boundary.

The class stays right. Rows that are wrong at one rate are wrong at every higher one.
"""

import numpy as np

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data.noise._base import GroupNoise
from wgdro_plugin.data.noise._reference import Reference

_CHANCE_AT_BOUNDARY = 0.8


class RealisticNoise(GroupNoise):
    def __init__(self, config: Config, reference: Reference, split: str) -> None:
        super().__init__(config)
        self.reference, self.split = reference, split

    def corrupt(self, labels: Observed, rng: np.random.Generator) -> np.ndarray:
        if len(self.reference.values) < 2:
            return labels.group
        fate = rng.random(len(labels))
        chance, recorded = self.mistakes(labels, rng)
        return labels.space.group_of(labels.y, np.where(fate < chance, recorded, labels.attribute))

    def mistakes(self, labels: Observed, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each row's chance of a mistake, and the value that is then recorded."""
        raise NotImplementedError


@register
class OneWay(RealisticNoise):
    name = "one_way"

    def mistakes(self, labels: Observed, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        first, *_, last = self.reference.values
        return self.rate * (labels.attribute == last), np.full(len(labels), first)


@register
class ByClass(RealisticNoise):
    name = "by_class"

    def mistakes(self, labels: Observed, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        counts = self.reference.counts
        return self.rate * (counts.sum(1)[labels.y] > 0), counts.argmax(1)[labels.y]


@register
class NearBoundary(RealisticNoise):
    name = "near_boundary"

    def mistakes(self, labels: Observed, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        values, logits = self.reference.values, self.reference.logits(self.split)
        second, first = np.partition(logits, -2, axis=1)[:, -2:].T
        rows = rng.permutation(np.flatnonzero(labels.labeled))  # ties fall by chance
        nearest_first = rows[np.argsort((first - second)[rows], kind="stable")]
        rank = (np.arange(len(rows)) + 0.5) / len(rows)
        chance, highest = np.zeros(len(labels)), max(_CHANCE_AT_BOUNDARY, self.rate)
        chance[nearest_first] = highest * (1 - rank) ** (
            highest / self.rate - 1
        )  # its mean is rate
        others = np.where(labels.attribute[:, None] == values, -np.inf, logits)
        return chance, values[others.argmax(1)]
