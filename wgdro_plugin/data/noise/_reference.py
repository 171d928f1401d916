"""What a kind of noise takes from the training rows, so that validation rows err alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._runtime import one_thread
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import Observed


@dataclass(frozen=True)
class Reference:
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
