"""Wrong attributes as people make them: one way, by class, and near the boundary.

The class stays right. Rows that are wrong at one rate are wrong at every higher one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._registry import register
from wgdro_plugin._runtime import one_thread
from wgdro_plugin._settings import Config
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data.noise._base import GroupNoise

_CHANCE_AT_BOUNDARY = 0.8


@dataclass(frozen=True)
class Reference:
    """What these kinds take from the training rows, so that validation rows err alike."""

    train: Observed  # before any noise
    features: Callable[[str], np.ndarray]  # of "train" or "val"

    @cached_property
    def counts(self) -> np.ndarray:
        """(classes, attribute values)."""
        train, space = self.train, self.train.space
        counts = np.zeros((space.n_classes, space.n_attributes), int)
        np.add.at(counts, (train.y[train.labeled], train.attribute[train.labeled]), 1)
        return counts

    @property
    def values(self) -> np.ndarray:
        return np.flatnonzero(self.counts.any(0))

    def logits(self, split: str) -> np.ndarray:
        """A linear probe's, with a column for each of two or more `values`."""
        components, probe, z = self._probe
        x = None if split == "train" else self.features(split)
        with one_thread():
            logits = probe.decision_function(z if x is None else components.transform(x))
        return logits if logits.ndim == 2 else np.c_[np.zeros(len(logits)), logits]

    @cached_property
    def _probe(self) -> tuple[Components, Any, np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        x, known = self.features("train"), self.train.labeled
        with one_thread():  # so that the number of cores moves no row
            components = Components.fit(x)
            z = components.transform(x)
            probe = LogisticRegression(C=0.01, max_iter=1000)
            return components, probe.fit(z[known], self.train.attribute[known]), z


class RealisticNoise(GroupNoise):
    def __init__(self, config: Config, reference: Reference | None, split: str) -> None:
        super().__init__(config)
        assert reference is not None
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
        power = highest / self.rate - 1  # so that the mean chance is the rate
        chance[nearest_first] = highest * (1 - rank) ** power
        others = np.where(labels.attribute[:, None] == values, -np.inf, logits)
        return chance, values[others.argmax(1)]
