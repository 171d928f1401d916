"""The settings of the models. `--help` reads them, so nothing heavy is imported."""

from wgdro_plugin._settings import Condition, Config, Setting
from wgdro_plugin.algorithms import algorithm_class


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


_FINETUNING = Condition("with finetune", lambda config: config.get("finetune"))
TRAINED = Condition("where a model is trained by descent, which frozen DFR is not", _uses_a_head)
LR = Setting(
    "lr",
    float,
    _default_lr,
    "learning rate (default: 0.1 frozen; fine-tuned 1e-3, on CelebA 1e-4)",
    within="(0, inf)",
    only=TRAINED,
)
WEIGHT_DECAY: Setting[float | None] = Setting(
    "weight_decay",
    float,
    lambda config: 1e-4 if config.get("finetune") else None,
    "(default: frozen, the best of a grid on validation; fine-tuned 1e-4)",
    within="[0, inf)",
    only=TRAINED,
)
STEPS: Setting[int | None] = Setting(
    "steps",
    int,
    None,
    "full-batch steps of the linear head (default: 100 for two classes, else 300)",
    within="[1, inf)",
    only=Condition("to a frozen head", lambda c: not c.get("finetune") and _uses_a_head(c)),
)
EPOCHS = Setting(
    "epochs",
    int,
    lambda config: 10 if config.get("dataset") == "celebA" else 20,
    "of fine-tuning (default: 20, on CelebA 10)",
    within="[1, inf)",
    only=_FINETUNING,
)
BATCH_SIZE = Setting("batch_size", int, 128, "of fine-tuning", within="[4, inf)", only=_FINETUNING)
SAMPLER = Setting(
    "sampler",
    str,
    _default_sampler,
    "how fine-tuning draws batches (default: group_balanced where groups are used)",
    choices=("group_balanced", "shuffle"),
    only=_FINETUNING,
)
MIXED_PRECISION = Setting("mixed_precision", bool, False, "fine-tune in bfloat16", only=_FINETUNING)
MODEL_SETTINGS = (LR, WEIGHT_DECAY, STEPS, EPOCHS, BATCH_SIZE, SAMPLER, MIXED_PRECISION)
