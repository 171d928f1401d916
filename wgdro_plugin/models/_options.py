"""The settings of the models. `--help` reads them, so nothing heavy is imported."""

from dataclasses import dataclass, replace

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Condition, Config, Job, Setting, typed
from wgdro_plugin.algorithms import algorithm_of
from wgdro_plugin.data._options import (
    GROUPS,
    DataOptions,
    by_domain,
    has_images,
    has_text,
    input_axes,
)

FROZEN_LR = 0.1


@dataclass(frozen=True)
class ModelOptions:
    """What the models read of a run's settings. One that does not apply keeps its default."""

    seed: int = 0
    algorithm: str = ""
    model: str = "linear"
    network: str = ""
    finetune: bool = False
    recipe: str = ""
    lr: float = FROZEN_LR
    weight_decay: float | None = None
    steps: int | None = None
    epochs: int = 0
    batch_size: int = 0
    sampler: str = "shuffle"
    mixed_precision: bool = False
    trained_stages: int | None = None
    augment: str = "none"
    # Of Group DRO, for the models that compute its loss themselves.
    step_size: float | None = None
    hard_max: bool = False
    group_adjustment: float = 0.0

    @property
    def is_frozen(self) -> bool:
        """Whether it trains on fixed features, with all rows in each step."""
        return not (self.finetune or self.network)


FINETUNE = Setting(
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
    only=Condition("to frozen features", lambda config: typed(ModelOptions, config).is_frozen),
    common=Job.MODEL,
)
NETWORKS = ("conv", "gru", "mlp")  # a checkpoint stores the position
NETWORK = Setting(
    "network",
    str,
    None,
    "train a small network, with Adam (default: conv for windows, gru for a forecast, mlp where "
    "the algorithm needs a network)",
    choices=NETWORKS,
    only=Condition("without finetune", lambda config: not FINETUNE.of(config)),
)
MODEL_CHOICE = (FINETUNE, NETWORK, _MODEL)


def _is_anchored(config: Config) -> bool:
    return RECIPE.of(config) == "anchored"


def _is_celeba(config: Config) -> bool:
    return typed(DataOptions, config).dataset == "celebA"


def _default_epochs(config: Config) -> int | None:
    if _is_anchored(config):
        return None
    return 10 if _is_celeba(config) else 20


def _default_lr(config: Config) -> float:
    if not FINETUNE.of(config):
        return FROZEN_LR
    if _is_anchored(config):
        return 2e-3
    return 1e-4 if _is_celeba(config) else 1e-3


def _default_sampler(config: Config) -> str:
    uses_groups = algorithm_of(config).estimator(config) != "none"
    return "group_balanced" if uses_groups else "shuffle"


def _uses_a_head(config: Config) -> bool:
    return FINETUNE.of(config) or not algorithm_of(config).fits_on_validation


_FINETUNING = Condition("with finetune", FINETUNE.of)
TRAINED = Condition("where a model is trained by descent, which frozen DFR is not", _uses_a_head)
LR = Setting(
    "lr",
    float,
    _default_lr,
    "learning rate (default: frozen and boosted 0.1; anchored 2e-3, relative; thesis 1e-3, on "
    "CelebA 1e-4; a network 3e-3)",
    within="(0, inf)",
    only=TRAINED,
)
WEIGHT_DECAY: Setting[float | None] = Setting(
    "weight_decay",
    float,
    lambda config: (1.0 if _is_anchored(config) else 1e-4) if FINETUNE.of(config) else None,
    "(default: frozen, the best of a grid; boosted 0; anchored 1, toward the start; thesis 1e-4)",
    within="[0, inf)",
    only=TRAINED,
)
STEPS: Setting[int | None] = Setting(
    "steps",
    int,
    None,
    "full-batch steps of the linear head (default: 100 for two classes, else 300), "
    "or the number of boosted trees (100, stopped early above 10,000 rows)",
    within="[1, inf)",
    only=Condition("to a frozen head", lambda c: not FINETUNE.of(c) and _uses_a_head(c)),
)
EPOCHS = Setting(
    "epochs",
    int,
    _default_epochs,
    "(default: anchored 1, or enough for 120 steps; thesis 20, on CelebA 10; a network 30)",
    within="[1, inf)",
    only=_FINETUNING,
)
BATCH_SIZE = Setting(
    "batch_size",
    int,
    lambda config: 32 if _is_anchored(config) else 128,
    "(default: anchored 32; thesis 128; a network 64)",
    within="[4, inf)",
    only=_FINETUNING,
)
SAMPLER = Setting(
    "sampler",
    str,
    _default_sampler,
    "how batches are drawn (default: group_balanced where groups are used)",
    choices=("group_balanced", "shuffle"),
    only=_FINETUNING,
)
MIXED_PRECISION = Setting("mixed_precision", bool, False, "fine-tune in bfloat16", only=_FINETUNING)
RECIPE: Setting[str] = Setting(
    "recipe",
    str,
    "anchored",
    "of fine-tuning: small steps from the frozen head, or the thesis's SGD from a new one, whose "
    "rates suit torchvision's weights (resnet50.tv_in1k) and barely move timm's a1_in1k",
    choices=("anchored", "thesis"),
    only=_FINETUNING,
)
TRAINED_STAGES: Setting[int | None] = Setting(
    "trained_stages",
    int,
    None,
    "how many of the backbone's last stages or layers train; 0 for all (default: a third)",
    within="[0, inf)",
    only=Condition("with finetune and the recipe anchored", _is_anchored),
)
AUGMENT = Setting(
    "augment",
    str,
    # A mirror changes the class of a digit, of print, or of a left hand.
    lambda config: "crop_flip" if typed(DataOptions, config).dataset else "crop",
    "how an image varies when it is drawn again; crop_flip also mirrors it (default: crop, and "
    "crop_flip for a WILDS dataset)",
    choices=("crop_flip", "crop", "none"),
    only=Condition(
        "to images, with finetune and the recipe anchored",
        lambda config: _is_anchored(config) and not has_text(config),
    ),
)
MODEL_SETTINGS = (
    *(RECIPE, LR, WEIGHT_DECAY, STEPS, EPOCHS, BATCH_SIZE, SAMPLER, MIXED_PRECISION),
    *(TRAINED_STAGES, AUGMENT),
)


_NETWORK_DEFAULTS = {"lr": 0.003, "weight_decay": 5e-4, "epochs": 30, "batch_size": 64}
_WITHOUT_NETWORK = Condition("without network", lambda config: False)


def implied_groups(config: Config) -> Config:
    algorithm = algorithm_of(config)
    if not algorithm.min_domains or by_domain(config):
        return {}
    if GROUPS.of(config):
        raise InputError(f"{algorithm.name} compares domains. Set groups to domain")
    return {"groups": "domain"}


def implied(config: Config) -> Config:
    """The network and the kind of groups that the data and the algorithm call for."""
    algorithm, found = algorithm_of(config), implied_groups(config)
    networks = getattr(algorithm, "networks", None)
    if networks and FINETUNE.of(config):
        raise InputError(
            f"{algorithm.name} needs a small network ({', '.join(networks)}). Leave out finetune"
        )
    if not typed(ModelOptions, config).is_frozen:
        return found
    if typed(DataOptions, config).time_column or networks == ("gru",):
        return found | {"network": "gru"}
    if input_axes(config) > 2:
        return found | {"network": "conv"}
    return found if networks is None else found | {"network": "mlp"}


def for_network(setting: Setting) -> Setting:
    """One of the models' settings, as a small network takes it."""
    if setting.name in _NETWORK_DEFAULTS:
        return replace(setting, default=_NETWORK_DEFAULTS[setting.name], only=None)
    return replace(setting, only=None if setting.name == "sampler" else _WITHOUT_NETWORK)
