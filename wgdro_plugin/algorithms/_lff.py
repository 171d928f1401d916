"""Learning from failure (Nam et al. 2020)."""

from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task


@register
class LfF(Algorithm):
    """A second model is driven toward the shortcut, and its failures get more weight."""

    q = Setting(
        "lff_q",
        float,
        0.7,
        "exponent of the biased model's generalised cross-entropy",
        within="(0, 1]",
        search=lambda random: random.uniform(0.3, 0.9),
    )
    settings = (q,)
    needs_classes = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.biased = task.new_network()

    def loss(self, batch: Batch) -> Tensor:
        biased = nn.functional.cross_entropy(self.biased(batch.x), batch.y, reduction="none")
        weights = (biased / (biased + batch.losses + 1e-8)).detach()
        generalised = (1 - (-self.q * biased).exp()) / self.q
        return (weights * batch.losses + generalised).mean()
