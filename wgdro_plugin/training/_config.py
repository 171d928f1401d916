"""The settings of a run. `--help` reads them, so nothing heavy is imported."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import SEED, Condition, Config, Job, Setting, check_names, resolve
from wgdro_plugin.algorithms import ALGORITHMS, algorithm_class, settings_of
from wgdro_plugin.data._options import DATA_SETTINGS, absolute_path, by_domain, has_images, has_text
from wgdro_plugin.data.noise._simulation import noise_settings
from wgdro_plugin.groups._estimators import ESTIMATORS
from wgdro_plugin.models._options import MODEL_SETTINGS, NETWORK, TRAINED, for_network, implied

N_COMPONENTS = Setting(
    "n_components",
    int,
    None,
    "principal components kept (default: all up to 512 features, else 256)",
    within="[1, 4096]",
)
ALGORITHM = Setting(
    "algorithm",
    str,
    "WGDRO_EM",
    "what is minimised",
    normalize=lambda n: algorithm_class(n).name,
    common=Job.MODEL,
)
MEMBERSHIPS = Setting(
    "memberships",
    str,
    None,
    "a .npy file of your own memberships, one row per training row or per row of the data",
    only=Condition("to WeightedGroupDRO", lambda c: c["algorithm"] == "WeightedGroupDRO"),
    normalize=absolute_path,
)
SELECTION = Setting(
    "selection",
    str,
    lambda c: "average" if by_domain(c) else algorithm_class(c["algorithm"]).selection(c),
    "what chooses the model (default: average for domains, denoised with group_estimator em, "
    "else observed); oracle reads a benchmark's true validation groups",
    choices=("denoised", "observed", "worst_class", "average", "oracle", "inferred"),
    only=TRAINED,
)
_FINETUNE = Setting(
    "finetune",
    bool,
    False,
    "train the backbone too",
    only=Condition("to images or text", lambda c: has_images(c) or has_text(c)),
    common=Job.MODEL,
)
_MODEL = Setting(
    "model",
    str,
    None,
    "a linear model, or gradient-boosted trees (default: linear)",
    choices=("linear", "boosted"),
    only=Condition("to frozen features", lambda c: not (c.get("finetune") or c.get("network"))),
    common=Job.MODEL,
)
TEST_GROUPS = Setting(
    "test_groups",
    str,
    "auto",
    "score on the given test labels or a denoised estimate; auto denoises your own tables",
    choices=("auto", "given", "denoised"),
    only=Condition("without hold_out", lambda config: not config.get("hold_out")),
)
_TENSORBOARD = Setting("tensorboard", bool, False, "also log for TensorBoard, in the run's folder")
TRAINING_SETTINGS: tuple[Setting, ...] = (SELECTION, _TENSORBOARD, N_COMPONENTS, *MODEL_SETTINGS)


def run_settings() -> tuple[Setting, ...]:
    """An algorithm's come next, and TRAINING_SETTINGS last: each may depend on earlier ones."""
    noise = noise_settings()
    trained = (_FINETUNE, NETWORK, _MODEL)
    return (*DATA_SETTINGS, *trained, ALGORITHM, *noise, SEED, MEMBERSHIPS, TEST_GROUPS)


def all_settings() -> dict[str, Setting]:
    """Every setting of any run, by name. This loads every algorithm."""
    shared = (*run_settings(), *TRAINING_SETTINGS)
    check_names("a group_noise", shared)
    settings = {setting.name: setting for setting in shared}
    for name, algorithm in sorted(ALGORITHMS.items(), key=lambda item: not item[1]._is_ours()):
        own = settings_of(algorithm)
        # Algorithms may share a name, and so a flag, if they agree on its kind.
        clashing = [s.name for s in own if settings.get(s.name, s).kind is not s.kind]
        check_names(name, own, ["output_dir", *clashing, *(setting.name for setting in shared)])
        for setting in own:
            choices = (*settings.get(setting.name, setting).choices, *setting.choices)
            first = settings.get(setting.name, setting)
            settings[setting.name] = replace(first, choices=tuple(dict.fromkeys(choices)))
    return settings


def only_for_others(name: str, algorithms: Iterable[str]) -> InputError:
    """The error for a setting that the chosen algorithm does not have."""
    takers = [a for a in algorithms if name in (s.name for s in settings_of(ALGORITHMS[a]))]
    takers.sort(key=lambda taker: not taker.startswith("WGDRO"))
    return InputError(f"{name} applies only to {', '.join(takers)}. Leave it out")


def resolve_config(given: Mapping[str, Any], *, drop_unused: bool = False) -> Config:
    """The full, checked configuration of a run, from the settings that were `given`.

    Settings that would have no effect are refused, unless `drop_unused`, as a sweep needs.
    """
    first = run_settings()
    config = resolve(first, given, drop_unused=drop_unused)
    config |= implied(config)
    training = TRAINING_SETTINGS
    if config.get("network"):
        training = (replace(SELECTION, only=None), N_COMPONENTS, *map(for_network, MODEL_SETTINGS))
    rest = (*settings_of(algorithm_class(config["algorithm"])), *training)
    check_names(config["algorithm"], (*first, *rest))
    known = {setting.name for setting in (*first, *rest)}
    for name in (name for name in given if name not in known):
        parts = (*ALGORITHMS.values(), *ESTIMATORS.values())
        if not any(name == setting.name for part in parts for setting in part.settings):
            raise unknown_name("setting", name, all_settings())
        if not drop_unused:
            raise only_for_others(name, ALGORITHMS)
    config["full_batch"] = not (config.get("finetune") or config.get("network"))
    config = resolve(rest, given, config, drop_unused=drop_unused)
    del config["full_batch"]
    if config.get("group_model") == "cnn" and (has_text(config) or not has_images(config)):
        raise InputError("group_model cnn needs images. Choose linear")
    return config
