"""Every algorithm of ours, and a Group DRO of the host, with each group estimator on offer."""

from wgdro_plugin.algorithms import ALGORITHMS, settings_of
from wgdro_plugin.groups._estimators import ESTIMATORS

ESTIMATORS_FOR_THE_HOST = ["em", "latent", "periods", "xrm"]
THE_HOSTS_OWN = ("ERM", "GroupDRO", "CORAL", "DANN")
# By algorithm, some words of the reason.
NEVER = {
    "AdaRNN": "GRU",
    "DFR": "validation rows",
    "DIVERSIFY": "bottleneck",
    "RISE": "class names",
}


def estimators_of(name):
    """The default comes first. None stands for an algorithm without the setting."""
    for setting in settings_of(ALGORITHMS[name]):
        if setting.name == "group_estimator":
            return list(dict.fromkeys([setting.default, *setting.choices]))
    return [None]


def pairs(group_dro, crossed=True):
    """Unless `crossed`, each algorithm and each estimator comes once: a ResNet-50 is slow."""
    ours = [name for name in ALGORITHMS if name not in THE_HOSTS_OWN]
    found = [(name, estimator) for name in ours for estimator in estimators_of(name)]
    found += [(group_dro, estimator) for estimator in ESTIMATORS_FOR_THE_HOST]
    if crossed:
        return found
    by_algorithm = {name: (name, estimator) for name, estimator in reversed(found)}
    by_estimator = {estimator: (name, estimator) for name, estimator in found if name in ours}
    return [pair for pair in found if pair in {*by_algorithm.values(), *by_estimator.values()}]


def finds_its_own_groups(estimator):
    return not ESTIMATORS.named(estimator).reads_labels
