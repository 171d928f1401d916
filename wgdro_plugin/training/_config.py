"""The settings of a run. `--help` reads them, so nothing heavy is imported."""

from collections.abc import Mapping
from typing import Any

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import Condition, Config, Setting, resolve
from wgdro_plugin.algorithms import ALGORITHMS, algorithm_class, algorithm_name
from wgdro_plugin.data._noise import NOISE_SETTINGS
from wgdro_plugin.data._options import DATA_SETTINGS, absolute_path, has_images

_FINETUNING = Condition("with finetune", lambda config: config.get("finetune"))


def _default_lr(config: Config) -> float:
    if not config.get("finetune"):
        return 0.1
    return 1e-4 if config.get("dataset") == "celebA" else 1e-3


def _default_sampler(config: Config) -> str:
    uses_groups = algorithm_class(config["algorithm"]).estimator(config) != "none"
    return "group_balanced" if uses_groups else "shuffle"


def _uses_a_head(config: Config) -> bool:
    refits = algorithm_class(config["algorithm"]).fits_on_validation
    return bool(config.get("finetune")) or not refits


_TRAINED = Condition("where a model is trained by descent, which frozen DFR is not", _uses_a_head)
SEED = Setting("seed", int, 0, "fixes the noise, the splits and training", within="[0, 4294967295]")
N_COMPONENTS = Setting(
    "n_components",
    int,
    None,
    "principal components kept (default: all up to 512 features, else 256)",
    within="[1, 4096]",
)
# An algorithm's own settings come between these two tuples: each may depend on earlier ones.
RUN_SETTINGS = (
    *DATA_SETTINGS,
    Setting(
        "finetune",
        bool,
        False,
        "train the backbone too",
        only=Condition("to images", has_images),
    ),
    Setting("algorithm", str, "WGDRO_EM", ", ".join(ALGORITHMS), normalize=algorithm_name),
    *NOISE_SETTINGS,
    SEED,
    Setting(
        "memberships",
        str,
        None,
        "a .npy file of your own memberships, one row per training row or per row of the data",
        only=Condition("to WeightedGroupDRO", lambda c: c["algorithm"] == "WeightedGroupDRO"),
        normalize=absolute_path,
    ),
    Setting(
        "test_groups",
        str,
        "auto",
        "score on the given test labels or a denoised estimate; auto denoises your own tables",
        choices=("auto", "given", "denoised"),
    ),
)
TRAINING_SETTINGS = (
    Setting(
        "selection",
        str,
        lambda config: algorithm_class(config["algorithm"]).selection(config),
        "what chooses the model (default: denoised after the two-stage EM, else observed)",
        choices=("denoised", "observed", "worst_class", "average"),
        only=_TRAINED,
    ),
    N_COMPONENTS,
    Setting(
        "lr",
        float,
        _default_lr,
        "learning rate (default: 0.1 frozen; fine-tuned 1e-3, on CelebA 1e-4)",
        within="(0, inf)",
        only=_TRAINED,
    ),
    Setting(
        "weight_decay",
        float,
        lambda config: 1e-4 if config.get("finetune") else None,
        "(default: frozen, the best of a grid on validation; fine-tuned 1e-4)",
        within="[0, inf)",
        only=_TRAINED,
    ),
    Setting(
        "steps",
        int,
        None,
        "full-batch steps of the linear head (default: 100 for two classes, else 300)",
        within="[1, inf)",
        only=Condition("to a frozen head", lambda c: not c.get("finetune") and _uses_a_head(c)),
    ),
    Setting(
        "epochs",
        int,
        lambda config: 10 if config.get("dataset") == "celebA" else 20,
        "of fine-tuning (default: 20, on CelebA 10)",
        within="[1, inf)",
        only=_FINETUNING,
    ),
    Setting("batch_size", int, 128, "of fine-tuning", within="[4, inf)", only=_FINETUNING),
    Setting(
        "sampler",
        str,
        _default_sampler,
        "how fine-tuning draws batches (default: group_balanced where groups are used)",
        choices=("group_balanced", "shuffle"),
        only=_FINETUNING,
    ),
    Setting("mixed_precision", bool, False, "fine-tune in bfloat16", only=_FINETUNING),
)


def all_settings() -> dict[str, Setting]:
    """Every setting of any run, by name. This loads every algorithm."""
    own = [setting for name in ALGORITHMS for setting in algorithm_class(name).settings]
    return {setting.name: setting for setting in (*RUN_SETTINGS, *own, *TRAINING_SETTINGS)}


def resolve_config(given: Mapping[str, Any], *, drop_unused: bool = False) -> Config:
    """The full, checked configuration of a run, from the settings that were `given`.

    Settings that would have no effect are refused, unless `drop_unused`, as a sweep needs.
    """
    config = resolve(RUN_SETTINGS, given, drop_unused=drop_unused)
    own = algorithm_class(config["algorithm"]).settings
    known = {setting.name for setting in (*RUN_SETTINGS, *own, *TRAINING_SETTINGS)}
    for name in (name for name in given if name not in known):
        if name not in all_settings():
            raise unknown_name("setting", name, all_settings())
        if not drop_unused:
            takers = [
                a for a in ALGORITHMS if name in (s.name for s in algorithm_class(a).settings)
            ]
            raise InputError(f"{name} applies only to {', '.join(takers)}. Leave it out")
    config["full_batch"] = not config.get("finetune")
    config = resolve((*own, *TRAINING_SETTINGS), given, config, drop_unused=drop_unused)
    del config["full_batch"]
    if config.get("group_model") == "cnn" and not has_images(config):
        raise InputError("group_model cnn needs images. Choose linear")
    return config
