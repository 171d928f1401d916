"""The thesis's learned estimators: Algorithm 2, and the model of section 3.2 for few labels."""

from typing import TYPE_CHECKING, ClassVar

from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED, Config, Setting
from wgdro_plugin.data._options import has_text
from wgdro_plugin.groups._options import NOISE_RATE
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


def _published_epochs(config: Config) -> int:
    if config["group_estimator"] == "few_label":
        return 100
    return 20 if config.get("dataset") == "celebA" else 40


class ThesisEstimator(GroupEstimator):
    """These learn one batch at a time, so they also run online, inside a host's loop."""

    seed, noise_rate = SEED, NOISE_RATE
    network = Setting(
        "group_model",
        str,
        lambda config: "cnn" if config.get("finetune") and not has_text(config) else "linear",
        "the published estimators' network (default: cnn when fine-tuning)",
        choices=("linear", "cnn"),
    )
    epochs = Setting(
        "group_epochs",
        int,
        _published_epochs,
        "epochs of the published estimators (default: the thesis's)",
        within="[1, inf)",
    )
    settings: ClassVar[tuple[Setting, ...]] = (network, epochs)
    always_offered = False

    def __init__(self, config: Config) -> None:
        super().__init__(config | {"group_estimator": self.name})

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        from wgdro_plugin.groups._published import fit_published

        on_pixels = self.network == "cnn"
        return fit_published(
            train, self.name, self.noise_rate, self.epochs, self.seed, on_pixels=on_pixels
        ), None


@register
class PublishedEM(ThesisEstimator):
    name = "em_published"
    settings = (NOISE_RATE, *ThesisEstimator.settings)


@register
class FewLabel(ThesisEstimator):
    name = "few_label"
