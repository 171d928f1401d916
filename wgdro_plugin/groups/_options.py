"""Settings that estimators and algorithms share. `--help` reads them: import nothing heavy."""

from wgdro_plugin._settings import Condition, Setting

FULL_BATCH_STEP_SIZE = 0.3  # a run has a hundred such steps, and thousands on minibatches
HARD_MAX = Setting("hard_max", bool, False, "descend on the single worst group")
STEP_SIZE = Setting(
    "step_size",
    float,
    lambda config: FULL_BATCH_STEP_SIZE if config.get("full_batch") else 0.01,
    "how fast weight moves to the worst group (default: 0.3 frozen, 0.01 on minibatches)",
    within="[0, inf)",
    only=Condition("without hard_max", lambda config: not config["hard_max"]),
    search=lambda random: 10 ** random.uniform(-3, -1),
)
GROUP_ADJUSTMENT = Setting(
    "group_adjustment",
    float,
    0.0,
    "C: a group of n rows counts with its loss plus C/sqrt(n)",
    within="[0, inf)",
    search=lambda random: random.uniform(0, 5),
)
DRO_SETTINGS = (HARD_MAX, STEP_SIZE, GROUP_ADJUSTMENT)
HARD_ASSIGNMENTS = Setting("hard_assignments", bool, False, "put each row in its likeliest group")
NOISE_MODEL = Setting(
    "noise_model",
    str,
    "auto",
    "constant: mistakes fall anywhere; instance: the input shows the attribute",
    choices=("auto", "constant", "instance"),
)
NOISE_RATE: Setting[float | None] = Setting(
    "noise_rate",
    float,
    None,
    "the share of wrong labels, if you know it",
    within="[0, 1)",
    only=Condition("with constant noise", lambda config: config.get("noise_model") != "instance"),
)
NOISE_MODEL_SETTINGS = (NOISE_MODEL, NOISE_RATE)


def estimator_setting(*own: str) -> Setting:
    """The choice among `own` and the estimators that are always offered."""
    return Setting(
        "group_estimator",
        str,
        "em",
        "em, the model of the labels; xrm, which reads no label; or the thesis's: em_published "
        "(WGDRO_EM), few_label (WGDRO_FewLabel)",
        choices=("em", *own),
    )
