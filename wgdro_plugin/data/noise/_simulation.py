"""Simulated wrong classes, and wrong and missing group labels."""

from dataclasses import replace

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Condition, Config, Setting, settings_by_choice
from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data.noise._base import GroupNoise
from wgdro_plugin.data.noise._realistic import RealisticNoise
from wgdro_plugin.data.noise._reference import Reference

NOISES = Registry[type[GroupNoise]]("group_noise", GroupNoise._home)
_STREAMS = {"train": 0, "val": 1}


def _canonical_noise(text: str) -> str:
    kind, colon, argument = (part.strip() for part in text.partition(":"))
    if kind.casefold() == "none" and not colon:
        return "none"
    if kind not in NOISES:
        forms = (f"{name.casefold()}:{'FILE' if name == 'Matrix' else 'P'}" for name in NOISES)
        raise unknown_name("group_noise", text, ["none", *forms])
    return NOISES[kind]._spelled(argument)


_HIDING = Condition("with labeled_fraction below 1", lambda c: c["labeled_fraction"] < 1)
GROUP_NOISE = Setting(
    "group_noise",
    str,
    "none",
    "corrupt training and validation groups: none, uniform:P, variable:P, attribute:P, "
    "one_way:P, by_class:P, near_boundary:P or matrix:FILE",
    normalize=_canonical_noise,
)
NOISE_SETTINGS = (
    GROUP_NOISE,
    Setting(
        "class_noise",
        float,
        0.0,
        "share of training and validation classes to make wrong",
        within="[0, 1)",
    ),
    Setting("labeled_fraction", float, 1.0, "share of training groups kept", within="[0, 1]"),
    Setting(
        "label_sampling",
        str,
        "uniform",
        "which labels are kept; minority_doubled is the thesis's sample",
        choices=("uniform", "minority_doubled"),
        only=_HIDING,
    ),
    Setting("hide_val_labels", bool, False, "hide validation groups too", only=_HIDING),
)


def noise_settings() -> tuple[Setting, ...]:
    """NOISE_SETTINGS, and those of the users' own kinds of noise."""
    theirs = {name.casefold(): kind.settings for name, kind in NOISES.items()}
    return (*NOISE_SETTINGS, *settings_by_choice("group_noise", theirs))


def simulates_groups(config: Config) -> bool:
    return config["group_noise"] != "none" or config["labeled_fraction"] < 1


def is_simulated(config: Config) -> bool:
    return simulates_groups(config) or bool(config.get("class_noise"))


def with_classes(labels: Observed, y: np.ndarray) -> Observed:
    """Each row keeps its attribute, and its group follows its class in `y`."""
    return replace(labels, y=y, group=labels.space.group_of(y, labels.attribute))


def needs_reference(config: Config) -> bool:
    kind = NOISES.get(config["group_noise"].partition(":")[0])
    return kind is not None and issubclass(kind, RealisticNoise)


def observe(
    given: Observed, split: str, config: Config, reference: Reference | None = None
) -> Observed:
    """The labels of split "train" or "val" after the noise and hiding that `config` asks for.

    A row's fate depends on ``config["seed"]`` and its position.
    """
    if rate := config.get("class_noise"):
        given = _with_wrong_classes(given, rate, [config["seed"], _STREAMS[split]])
    return _observe_groups(given, split, config, reference) if simulates_groups(config) else given


def _with_wrong_classes(given: Observed, rate: float, seed: list[int]) -> Observed:
    """Rows that are wrong at one rate are wrong, in the same way, at every higher one."""
    if given.numbers is not None:
        raise InputError(
            "class_noise needs classes, and the target holds numbers. Leave it out, or add "
            "--task classification if they are class codes"
        )
    n_classes = given.space.n_classes
    fate, target = np.random.default_rng([*seed, 3]).random((len(given), 2)).T
    if given.class_is_verified is not None:  # the model trusts these
        fate[given.class_is_verified] = 1
    other = (given.y + 1 + (target * (n_classes - 1)).astype(int)) % n_classes
    return with_classes(given, np.where(fate < rate, other, given.y))


def _observe_groups(
    given: Observed, split: str, config: Config, reference: Reference | None
) -> Observed:
    given = replace(given, partial=None)  # simulations know whole labels alone
    if (evidence := given.evidence) is not None:  # of the column alone
        if simulates_groups(config) and split == "train" and (evidence.column < 0).all():
            name = "labeled_fraction" if config["group_noise"] == "none" else "group_noise"
            raise InputError(f"there is no attribute column for {name} to change. Leave it out")
        column = given.space.group_of(given.y, evidence.column)
        seen = _observe_groups(
            replace(given, group=column, evidence=None), split, config, reference
        )
        evidence = replace(evidence, column=seen.attribute)
        best = given.space.group_of(given.y, evidence.best_label())
        return replace(seen, group=np.where(best == MISSING, seen.group, best), evidence=evidence)
    seed, seen = [config["seed"], _STREAMS[split]], given
    if config["group_noise"] != "none":
        noise = _noise(split, config, reference)
        seen = _corrupted(given, noise, np.random.default_rng([*seed, 0]))
    if config["labeled_fraction"] < 1 and (split == "train" or config["hide_val_labels"]):
        draw = np.random.default_rng([*seed, 2]).random(len(given))
        return _hidden(seen, config["labeled_fraction"], config["label_sampling"], draw)
    return seen


def _noise(split: str, config: Config, reference: Reference | None) -> GroupNoise:
    kind = NOISES.named(config["group_noise"].partition(":")[0])
    if not issubclass(kind, RealisticNoise):
        return kind(config)
    assert reference is not None
    return kind(config, reference, split)


def _corrupted(given: Observed, noise: GroupNoise, rng: np.random.Generator) -> Observed:
    # It gets copies, so that it cannot change the truth.
    group = np.asarray(noise.corrupt(given.take(np.arange(len(given))), rng))
    n_groups = given.space.n_groups
    if (
        group.shape != given.group.shape
        or not np.isin(group[given.labeled], range(MISSING, n_groups)).all()
    ):
        raise InputError(
            f"the noise {noise.name} must give each of the {len(given):,} rows a group from 0 to "
            f"{n_groups - 1}, or -1 for none. Mend its corrupt method"
        )
    return replace(given, group=np.where(given.labeled, group, MISSING).astype(np.int64))


def _hidden(seen: Observed, fraction: float, sampling: str, draw: np.ndarray) -> Observed:
    rows = np.flatnonzero(seen.labeled)
    priority = draw[rows]
    if sampling == "minority_doubled":
        groups, sizes = np.unique(seen.group[rows], return_counts=True)
        smaller_half = groups[np.argsort(sizes, kind="stable")[: len(groups) // 2]]
        priority = priority / (1 + np.isin(seen.group[rows], smaller_half))
    kept = rows[np.argsort(priority)[: max(fraction > 0, round(fraction * len(rows)))]]
    group = np.full(len(seen), MISSING)
    group[kept] = seen.group[kept]
    return replace(seen, group=group)
