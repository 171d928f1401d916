"""Private: the algorithms. A module is imported when one of its algorithms is looked up."""

from typing import TYPE_CHECKING

from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Config, Job, Setting, check_names, resolve
from wgdro_plugin.groups._estimators import ESTIMATORS, with_estimators

if TYPE_CHECKING:
    from wgdro_plugin.algorithms._method import Method

# Most of these modules import torch, which `--help` and a default run must not wait for.
MODULES = {
    "WGDRO_EM": "_weighted_sums",
    "WGDRO_FewLabel": "_weighted_sums",
    "WeightedGroupDRO": "_weighted_sums",
    "GroupDRO": "_weighted_sums",
    "ERM": "_weighted_sums",
    "WeightedERM": "_weighted_sums",
    "ClassBalancedERM": "_weighted_sums",
    "XRM": "_weighted_sums",
    "DFR": "_dfr",
    "JTT": "_jtt",
    "LfF": "_lff",
    "ARL": "_arl",
    "W2D": "_w2d",
    "AdaRNN": "_ada_rnn",
    "AlignReg": "_align_reg",
    "CORAL": "_coral",
    "DANN": "_dann",
    "DIFEX": "_difex",
    "DIVERSIFY": "_diversify",
    "MixupGuided": "_mixup_guided",
    "RISE": "_rise",
    "scDGN": "_scdgn",
    "SDMix": "_sdmix",
    "WR": "_wr",
}
ALGORITHMS = Registry["type[Method]"]("algorithm", __name__, first="ERM", modules=MODULES)
algorithm_class = ALGORITHMS.named
ALGORITHM = Setting(
    "algorithm",
    str,
    "WGDRO_EM",
    "what is minimised",
    normalize=lambda name: algorithm_class(name).name,
    common=Job.MODEL,
)


def algorithm_of(config: Config) -> "type[Method]":
    return algorithm_class(ALGORITHM.of(config))


def settings_of(algorithm: "type[Method]") -> tuple[Setting, ...]:
    """Its own settings, and those of the estimators that it can use."""
    settings = with_estimators(algorithm.settings)
    if "group_estimator" not in (setting.name for setting in settings):
        estimator = ESTIMATORS.named(algorithm.estimator(resolve(settings, {})))
        settings = (*settings, *estimator.settings)
    check_names(algorithm.name, settings)
    return settings
