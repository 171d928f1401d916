"""Settings that several algorithms share. `--help` reads them, so nothing heavy is imported."""

from wgdro_plugin._settings import Condition, Config, Setting


def _estimator_in(*names: str) -> Condition:
    words = f"with group_estimator {' or '.join(names)}"
    return Condition(words, lambda config: config["group_estimator"] in names)


def _takes_a_rate(config: Config) -> bool:
    return config["group_estimator"] == "em_published" or config.get("noise_model") == "constant"


def _published_epochs(config: Config) -> int:
    if config["group_estimator"] == "few_label":
        return 100
    return 20 if config.get("dataset") == "celebA" else 40


def estimator_setting(*published: str) -> Setting:
    return Setting(
        "group_estimator",
        str,
        "em",
        "the two-stage EM, or the thesis's: em_published (WGDRO_EM), few_label (WGDRO_FewLabel)",
        choices=("em", *published),
    )


DRO_SETTINGS = (
    Setting("hard_max", bool, False, "descend on the single worst group"),
    Setting(
        "step_size",
        float,
        lambda config: 0.3 if config.get("full_batch") else 0.01,
        "how fast weight moves to the worst group (default: 0.3 frozen, 0.01 on minibatches)",
        within="[0, inf)",
        only=Condition("without hard_max", lambda config: not config["hard_max"]),
        search=lambda random: 10 ** random.uniform(-3, -1),
    ),
)
SMOOTHING = Setting(
    "smoothing",
    float,
    0.05,
    "share of a label that WeightedGroupDRO spreads over the other groups",
    within="[0, 1)",
    only=Condition("without memberships", lambda config: not config.get("memberships")),
    search=lambda random: random.uniform(0, 0.2),
)
HARD_ASSIGNMENTS = Setting("hard_assignments", bool, False, "put each row in its likeliest group")
NOISE_MODEL_SETTINGS = (
    Setting(
        "noise_model",
        str,
        "constant",
        "instance: mistakes fall on ambiguous examples",
        choices=("constant", "instance"),
        only=_estimator_in("em"),
    ),
    Setting(
        "noise_rate",
        float,
        None,
        "the share of wrong labels, if you know it",
        within="[0, 1)",
        only=Condition("with em_published, or with em and constant noise", _takes_a_rate),
    ),
)
ESTIMATOR_SETTINGS = (
    *NOISE_MODEL_SETTINGS,
    Setting(
        "group_model",
        str,
        lambda config: "cnn" if config.get("finetune") else "linear",
        "the published estimators' network (default: cnn when fine-tuning)",
        choices=("linear", "cnn"),
        only=_estimator_in("em_published", "few_label"),
    ),
    Setting(
        "group_epochs",
        int,
        _published_epochs,
        "epochs of the published estimators (default: the thesis's)",
        within="[1, inf)",
        only=_estimator_in("em_published", "few_label"),
    ),
    HARD_ASSIGNMENTS,
)
