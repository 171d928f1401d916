"""What a kind of simulated noise is."""

import math

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import Part
from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import Observed


class GroupNoise(Part):
    """Makes group labels wrong. `--group_noise NAME:0.3` chooses it, with a `rate` of 0.3.

    `corrupt` gets the true labels of the training or the validation split and a seeded NumPy
    generator, but no inputs. It returns each row's observed group, or -1 for none. In a sweep's
    report, the settings of a noise make columns and are never tuned.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin.extend import GroupNoise, register
    >>> @register
    ... class ToFirstValue(GroupNoise):
    ...     def corrupt(self, labels, rng):
    ...         first = labels.group - labels.attribute
    ...         return np.where(rng.random(len(labels)) < self.rate, first, labels.group)
    >>> ToFirstValue({"group_noise": "ToFirstValue:0.3"}).rate
    0.3
    """

    _home = __package__

    def __init__(self, config: Config) -> None:
        self.config = config
        self._argument = config["group_noise"].partition(":")[2]

    @property
    def rate(self) -> float:
        return float(self._argument)

    def corrupt(self, labels: Observed, rng: np.random.Generator) -> np.ndarray:
        """The group that each row is observed in. Unlabelled rows stay so, whatever it says."""
        raise NotImplementedError(f"{self.name} needs a method corrupt(self, labels, rng)")

    @classmethod
    def _spelled(cls, argument: str) -> str:
        """The one spelling of the setting, from what follows its colon."""
        name = cls.name.casefold()
        try:
            rate = float(argument)
        except ValueError:
            rate = math.nan
        if not 0 <= rate < 1:
            raise InputError(
                f"group_noise '{name}:{argument}' needs a rate in [0, 1), such as {name}:0.3"
            )
        return f"{name}:{rate!r}" if rate else "none"
