"""The settings of a run. `--help` reads them, so nothing heavy is imported."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import SEED, Condition, Config, Setting, check_names, resolve, typed
from wgdro_plugin.algorithms import ALGORITHM, ALGORITHMS, algorithm_of, settings_of
from wgdro_plugin.data._options import (
    DATA_SETTINGS,
    HOLD_OUT,
    absolute_path,
    by_domain,
    has_images,
    has_text,
)
from wgdro_plugin.data.noise._simulation import noise_settings
from wgdro_plugin.groups._estimators import ESTIMATORS
from wgdro_plugin.models._options import (
    MODEL_CHOICE,
    MODEL_SETTINGS,
    TRAINED,
    ModelOptions,
    for_network,
    implied,
)


@dataclass(frozen=True)
class RunOptions:
    """What a run reads of the settings that are neither its data's nor its model's."""

    algorithm: str = ""
    seed: int = 0
    group_noise: str = "none"
    class_noise: float = 0.0
    labeled_fraction: float = 1.0
    hide_val_labels: bool = False
    group_estimator: str = ""
    group_model: str = ""
    memberships: str = ""
    n_components: int | None = None
    selection: str = ""
    tensorboard: bool = False


N_COMPONENTS = Setting(
    "n_components",
    int,
    None,
    "principal components kept (default: all up to 512 features, else 256)",
    within="[1, 4096]",
)
MEMBERSHIPS = Setting(
    "memberships",
    str,
    None,
    "a .npy file of your own memberships, one row per training row or per row of the data",
    only=Condition("to WeightedGroupDRO", lambda c: ALGORITHM.of(c) == "WeightedGroupDRO"),
    normalize=absolute_path,
)
SELECTION = Setting(
    "selection",
    str,
    lambda c: "average" if by_domain(c) else algorithm_of(c).selection(c),
    "what chooses the model (default: average for domains, denoised with group_estimator em, "
    "else observed); oracle reads a benchmark's true validation groups",
    choices=("denoised", "observed", "worst_class", "average", "oracle", "inferred"),
    only=TRAINED,
)
TEST_GROUPS = Setting(
    "test_groups",
    str,
    "auto",
    "score on the given test labels or a denoised estimate; auto denoises your own tables",
    choices=("auto", "given", "denoised"),
    only=Condition("without hold_out", lambda config: not HOLD_OUT.of(config)),
)
_TENSORBOARD = Setting("tensorboard", bool, False, "also log for TensorBoard, in the run's folder")
TRAINING_SETTINGS: tuple[Setting, ...] = (SELECTION, _TENSORBOARD, N_COMPONENTS, *MODEL_SETTINGS)


def run_settings() -> tuple[Setting, ...]:
    """An algorithm's come next, and TRAINING_SETTINGS last: each may depend on earlier ones."""
    noise = noise_settings()
    return (*DATA_SETTINGS, *MODEL_CHOICE, ALGORITHM, *noise, SEED, MEMBERSHIPS, TEST_GROUPS)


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
            first = settings.get(setting.name, setting)
            choices = dict.fromkeys([*first.choices, *setting.choices])
            settings[setting.name] = replace(first, choices=tuple(choices))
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
    algorithm, model = algorithm_of(config), typed(ModelOptions, config)
    training = TRAINING_SETTINGS
    if model.network:
        training = (replace(SELECTION, only=None), N_COMPONENTS, *map(for_network, MODEL_SETTINGS))
    rest = (*settings_of(algorithm), *training)
    check_names(algorithm.name, (*first, *rest))
    known = {setting.name for setting in (*first, *rest)}
    for name in (name for name in given if name not in known):
        parts = (*ALGORITHMS.values(), *ESTIMATORS.values())
        if not any(name == setting.name for part in parts for setting in part.settings):
            raise unknown_name("setting", name, all_settings())
        if not drop_unused:
            raise only_for_others(name, ALGORITHMS)
    config["full_batch"] = model.is_frozen  # for the default of step_size alone
    config = resolve(rest, given, config, drop_unused=drop_unused)
    del config["full_batch"]
    check_group_model(config)
    return config


def check_group_model(config: Config) -> None:
    if typed(RunOptions, config).group_model == "cnn" and not reads_images(config):
        raise InputError("group_model cnn needs images. Choose linear")


def reads_images(config: Config) -> bool:
    return has_images(config) and not has_text(config)
