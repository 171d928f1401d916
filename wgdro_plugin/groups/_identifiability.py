"""Whether a fitted noise rate can be believed.

Where the features hardly reveal the attribute, wrong labels and hard examples look alike, and
the likelihood may claim noise in clean labels.
"""

from dataclasses import dataclass

from wgdro_plugin.groups._likelihood import NoiseModel

_LEAST_SHARPNESS = 0.8
_LEAST_GAIN = 8.0  # in log-likelihood; random labels gain up to about 3 by chance
_WIDEST_INTERVAL = 0.15
_CLEARLY_NOISY = 0.05


@dataclass(frozen=True)
class NoiseFit:
    model: NoiseModel
    rate: float
    interval: tuple[float, float]
    gain: float  # in log-likelihood, over a model that ignores the features

    @property
    def reveals_attribute(self) -> bool:
        transition = self.model.transition
        mostly_right = (transition.diagonal() >= transition.max(1)).all()
        strong = self.model.sharpness >= _LEAST_SHARPNESS and self.gain >= _LEAST_GAIN
        return bool(strong and mostly_right)

    @property
    def doubt(self) -> str:
        """Why the rate cannot be believed, or ""."""
        low, high = self.interval
        if not self.reveals_attribute:
            return "the features say too little about the attribute labels"
        if high - low > _WIDEST_INTERVAL and low < _CLEARLY_NOISY:
            return f"the labels fit any rate from {low:.0%} to {high:.0%}"
        return ""
