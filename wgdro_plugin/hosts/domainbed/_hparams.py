"""Our settings as the host's hyperparameters, and the refusal of those without an effect."""

import difflib
import json
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import SEED, Condition, Config, Setting, resolve, typed
from wgdro_plugin.algorithms import ALGORITHMS, settings_of
from wgdro_plugin.data._options import DATA_SETTINGS, GROUPS, HOLD_OUT, by_domain
from wgdro_plugin.data.noise._simulation import is_simulated, noise_settings
from wgdro_plugin.hosts._groups import (
    RANDOM_HEAD,
    HostOptions,
    check_algorithm,
    settings_of_stock_algorithms,
    takes_warm_start,
)
from wgdro_plugin.hosts._patching import DOMAINBED, wrap
from wgdro_plugin.hosts.domainbed._host import host_has_backbone, host_module
from wgdro_plugin.models._options import implied_groups
from wgdro_plugin.training._config import MEMBERSHIPS, N_COMPONENTS, all_settings

DATASETS = ("GroupedFile", "Waterbirds", "CelebA")
_NOISE_SEED = replace(
    SEED,
    name="noise_seed",
    default=None,
    only=Condition("with group_noise, class_noise or labeled_fraction", is_simulated),
)
# These compare environments, which means nothing where each holds one class.
_INVARIANCE_METHODS = {
    *("ADRMX", "ANDMask", "ARM", "CAD", "CausIRL_CORAL", "CausIRL_MMD", "CDANN", "CondCAD"),
    *("CORAL", "DANN", "EQRM", "Fish", "Fishr", "IB_IRM", "IGA", "IRM", "MLDG", "MMD", "MTL"),
    *("RDM", "SANDMask", "Transfer", "TRM", "VREx"),
}
_USUAL_ENVIRONMENTS = dict.fromkeys(_INVARIANCE_METHODS, "attribute") | {"ERM": None}
_OFFLINE_ONLY = ("group_model", "group_epochs")  # the published estimators run online here
_DATA = {setting.name: setting for setting in DATA_SETTINGS}
_IMAGE_SETTINGS = (
    replace(_DATA["backbone"], only=None),
    replace(_DATA["image_size"], only=Condition("with backbone", _DATA["backbone"].of)),
)
_Draw = Callable[[np.random.RandomState], Any]
_LR: tuple[float, _Draw] = (1e-4, lambda random: 10 ** random.uniform(-4.5, -3))
_DECAY: tuple[float, _Draw] = (0.03, lambda random: 10 ** random.uniform(-2.5, -0.7))
# The host's defaults suit a pretrained ResNet. These suit its MLP on frozen features.
_ON_FEATURES: dict[str, tuple[Any, _Draw]] = {
    "lr": _LR,
    "weight_decay": _DECAY,
    "mlp_width": (64, lambda random: int(2 ** random.uniform(5, 8))),
    "mlp_depth": (2, lambda random: 2),
    "mlp_dropout": (0.0, lambda random: random.choice([0.0, 0.1, 0.5])),
}
_ADVERSARIAL_ON_FEATURES = {"lr_g": _LR, "lr_d": _LR, "weight_decay_g": _DECAY}


def offer_hparams(registry: Any) -> None:
    @wrap(registry, "_hparams")
    def hparams(original: Any, algorithm: str, dataset: str, random_seed: int) -> Config:
        table = original(algorithm, dataset, random_seed)
        if not is_our_algorithm(algorithm) and not is_our_dataset(dataset):
            _refuse_misspelt_dataset(dataset)
            return table
        ranges = {s.name: (s.default_in({}), s.search) for s in settings_for(algorithm, dataset)}
        if dataset == "GroupedFile":
            ranges |= _ON_FEATURES | (_ADVERSARIAL_ON_FEATURES if "lr_g" in table else {})
        if "random_head" in ranges:  # batch statistics would undo the frozen head at once
            ranges["freeze_bn"] = (True, None)
        for name, (default, draw) in ranges.items():
            random = np.random.RandomState(host_module("lib.misc").seed_hash(random_seed, name))
            table[name] = (default, draw(random) if draw else default)
        # NumPy scalars would keep model.pkl from loading with weights_only.
        return {name: tuple(np.asarray(v).tolist() for v in pair) for name, pair in table.items()}


def is_our_algorithm(name: str) -> bool:
    return name in ALGORITHMS and _is_offered("algorithms", name)


def is_our_dataset(name: str) -> bool:
    return name in DATASETS and _is_offered("datasets", name)


def denoises_for_the_host(config: Config) -> bool:
    """Whether an algorithm that is not ours gets its environments from a group estimator."""
    options = typed(HostOptions, config)
    return bool(options.group_estimator) and not is_our_algorithm(options.algorithm)


def label_settings() -> tuple[Setting, ...]:
    return (*noise_settings(), _NOISE_SEED)


def settings_for(algorithm: str, dataset: str, denoises: bool = False) -> tuple[Setting, ...]:
    """Every setting of ours that such a run takes. `denoises` concerns the host's algorithms."""
    ours = is_our_algorithm(algorithm)
    stock = settings_of_stock_algorithms() if denoises else ()
    settings = (*label_settings(), *(algorithm_settings(algorithm) if ours else stock))
    if not is_our_dataset(dataset):
        return settings if host_has_backbone() else (*settings, *_IMAGE_SETTINGS)
    environments = Setting(
        "environments",
        str,
        _USUAL_ENVIRONMENTS.get(algorithm, "group"),
        "what a training environment holds",
        choices=("group",) if ours else ("group", "attribute", "pooled"),
    )
    inputs = (replace(N_COMPONENTS, default=256),) if dataset == "GroupedFile" else _IMAGE_SETTINGS
    implied = implied_groups({"algorithm": algorithm}) if ours else {}
    groups = replace(GROUPS, default=implied.get("groups"))
    starts = ours and dataset != "GroupedFile" and takes_warm_start(ALGORITHMS[algorithm])
    return (*settings, environments, groups, HOLD_OUT, *inputs, *[RANDOM_HEAD] * starts)


def algorithm_settings(name: str) -> tuple[Setting, ...]:
    own = (s for s in settings_of(ALGORITHMS[name]) if s.name not in _OFFLINE_ONLY)
    supplied = [replace(MEMBERSHIPS, only=None)] * MEMBERSHIPS.applies_in({"algorithm": name})
    return (*supplied, *own)


def run_config(dataset: str, hparams: Config, args: Namespace | None) -> Config:
    """Our settings for a run. Its `seed` is the same for every algorithm of one trial."""
    algorithm = args.algorithm if args else ""
    if algorithm in ALGORITHMS and not ALGORITHMS[algorithm]._is_ours():
        all_settings()  # refuses a setting whose name is in use
        is_taken = hasattr(host_module("algorithms"), algorithm) and not is_our_algorithm(algorithm)
        check_algorithm(algorithm, DOMAINBED, is_taken)
    # In a loop of the user's own, the setting may be meant for an algorithm of ours.
    denoises = bool(args and typed(HostOptions, hparams).group_estimator)
    settings = settings_for(algorithm, dataset, denoises)
    config = resolve(settings, hparams, {"algorithm": algorithm}, drop_unused=True)
    if args:
        _refuse_unused_hparams(json.loads(args.hparams or "{}"), settings, algorithm, dataset)
    if is_our_dataset(dataset) and is_our_algorithm(algorithm):
        config |= implied_groups(config)
    if HOLD_OUT.of(config):  # the record says which figure it holds
        hparams["groups"] = config["groups"] = GROUPS.of(config) or "class_attribute"
    if is_our_dataset(dataset) and hparams.get("environments") is None:
        # The host draws equally from each environment, which would make its ERM group-balanced.
        is_plain = not (by_domain(config) or denoises_for_the_host(config))
        usual = typed(HostOptions, config).environments or ("pooled" if is_plain else "group")
        hparams["environments"] = config["environments"] = usual
    noise_seed = config.pop("noise_seed", None)
    trial_seed = SEED.parse(args.trial_seed) if args else 0
    return config | {"seed": trial_seed if noise_seed is None else noise_seed}


def _refuse_unused_hparams(
    given: Config, settings: tuple[Setting, ...], algorithm: str, dataset: str
) -> None:
    defaults = host_module("hparams_registry").default_hparams(algorithm, dataset)
    resolve(settings, {k: v for k, v in given.items() if k not in defaults or v != defaults[k]})
    taken = [setting.name for setting in settings]
    involves_us = is_our_algorithm(algorithm) or is_our_dataset(dataset)
    # In a run of the host's own, any other name may belong to the user's changes to it.
    others = (
        {*all_settings(), "environments", "random_head"} - defaults.keys() if involves_us else ()
    )
    ours = {*taken, *others} if involves_us else {*taken} - {"backbone", "image_size"}
    for name in sorted(given.keys() - {*taken, *defaults}):
        if name in ours:
            raise InputError(
                f"the hyperparameter {name} has no effect on {algorithm} with {dataset}. Leave it "
                f"out; wgdro's hyperparameters for this run are {', '.join(taken)}"
            )
        looks_ours = _resembles(name, {*ours, "group_estimator"} - {name}) or (
            involves_us and "noise" in name.casefold()
        )
        if looks_ours and not _is_hparam_of_host(name):
            raise unknown_name("hyperparameter", name, dict.fromkeys([*taken, "group_estimator"]))
    if involves_us and given.get("resnet18") and (defaults | given).get("resnet50_augmix"):
        print('wgdro: DomainBed ignores resnet18 unless you add "resnet50_augmix": false')
    if is_our_algorithm(algorithm) and given.get("class_balanced"):
        raise InputError(
            f"class_balanced has no effect on {algorithm}, which draws its own batches. "
            "Leave it out"
        )


def _is_hparam_of_host(name: str) -> bool:
    """Of any of its algorithms: a sweep gives them all the same hyperparameters."""
    defaults = host_module("hparams_registry").default_hparams
    return any(name in defaults(other, "PACS") for other in host_module("algorithms").ALGORITHMS)


def _resembles(name: str, ours: Iterable[str]) -> bool:
    name = name.casefold()
    return name.startswith("wgdro") or bool(difflib.get_close_matches(name, ours, cutoff=0.8))


def _refuse_misspelt_dataset(name: str) -> None:
    """The host's own refusal is a bare NotImplementedError."""
    if _resembles(name, map(str.casefold, DATASETS)):
        datasets = host_module("datasets")
        if not hasattr(datasets, name):
            raise unknown_name("dataset", name, [*DATASETS, *datasets.DATASETS])


def _is_offered(module: str, name: str) -> bool:
    return hasattr(getattr(host_module(module), name, None), "_wgdro_name")
