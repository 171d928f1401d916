"""A share of the labels moves to other groups (Schechter 2024, appendix A.0.1).

Labels move only among the attribute values that occur in the split. Rows that are wrong at one
rate are wrong at every higher one.
"""

import numpy as np

from wgdro_plugin._registry import register
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data.noise._base import GroupNoise


@register
class Uniform(GroupNoise):
    favours_next = False  # whether an odd group has one more slot, which leads to the next group

    def corrupt(self, labels: Observed, rng: np.random.Generator) -> np.ndarray:
        values = np.unique(labels.attribute[labels.labeled])
        return self._moved(labels.group, labels.space.groups_with(values), rng)

    def _moved(self, old: np.ndarray, choices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(choices) < 2:
            return old
        # Targets come from the split's next stream. Stored runs resume on these very draws.
        *seed, use = rng.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]
        draw = np.random.default_rng([*seed, use + 1]).random(len(old))
        position, n_others = np.searchsorted(choices, old), len(choices) - 1
        slot = (draw * (n_others + position % 2 * self.favours_next)).astype(int)
        new = choices[(position + 1 + slot % n_others) % len(choices)]
        return np.where(rng.random(len(old)) < self.rate, new, old)


@register
class Variable(Uniform):
    favours_next = True


@register
class Attribute(Uniform):
    """The class stays right."""

    def corrupt(self, labels: Observed, rng: np.random.Generator) -> np.ndarray:
        values = np.unique(labels.attribute[labels.labeled])
        return labels.space.group_of(labels.y, self._moved(labels.attribute, values, rng))
