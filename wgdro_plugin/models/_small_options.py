"""The settings of the small networks. `--help` reads them, so nothing heavy is imported."""

from dataclasses import replace

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Condition, Config, Setting
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.data._options import by_domain, input_axes

NETWORKS = ("conv", "gru", "mlp")  # a checkpoint stores the position
NETWORK = Setting(
    "network",
    str,
    None,
    "train a small network, with Adam (default: conv for windows, gru for a forecast, mlp where "
    "the algorithm needs a network)",
    choices=NETWORKS,
    only=Condition("without finetune", lambda config: not config.get("finetune")),
)
DEFAULTS = {"lr": 0.003, "weight_decay": 5e-4, "epochs": 30, "batch_size": 64}
_WITHOUT = Condition("without network", lambda config: False)


def implied_groups(config: Config) -> Config:
    algorithm = algorithm_class(config["algorithm"])
    if not algorithm.least_domains or by_domain(config):
        return {}
    if config.get("groups"):
        raise InputError(f"{algorithm.name} compares domains. Set groups to domain")
    return {"groups": "domain"}


def implied(config: Config) -> Config:
    """The network and the kind of groups that the data and the algorithm call for."""
    algorithm, found = algorithm_class(config["algorithm"]), implied_groups(config)
    networks = getattr(algorithm, "networks", None)
    if networks and config.get("finetune"):
        raise InputError(
            f"{algorithm.name} needs a small network ({', '.join(networks)}). Leave out finetune"
        )
    if config.get("network") or config.get("finetune"):
        return found
    if config.get("time_column") or networks == ("gru",):
        return found | {"network": "gru"}
    if input_axes(config) > 2:
        return found | {"network": "conv"}
    return found if networks is None else found | {"network": "mlp"}


def for_network(setting: Setting) -> Setting:
    """One of the models' settings, as a small network takes it."""
    if setting.name in DEFAULTS:
        return replace(setting, default=DEFAULTS[setting.name], only=None)
    return replace(setting, only=None if setting.name == "sampler" else _WITHOUT)
