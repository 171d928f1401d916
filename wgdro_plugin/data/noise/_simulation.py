"""Simulated wrong classes, and wrong and missing group labels."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Condition, Config, Setting, settings_by_choice, typed
from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data.noise._base import GroupNoise
from wgdro_plugin.data.noise._realistic import RealisticNoise, Reference

NOISES = Registry[type[GroupNoise]]("group_noise", GroupNoise._home)
_STREAMS = {"train": 0, "val": 1}


@dataclass(frozen=True)
class _Simulation:
    """NOISE_SETTINGS describe each."""

    group_noise: str = "none"
    class_noise: float = 0.0
    labeled_fraction: float = 1.0
    label_sampling: str = "uniform"
    hide_val_labels: bool = False
    seed: int = 0

    @property
    def noise(self) -> type[GroupNoise] | None:
        name = self.group_noise.partition(":")[0]
        return None if name == "none" else NOISES.named(name)

    @property
    def changes_groups(self) -> bool:
        return self.group_noise != "none" or self.labeled_fraction < 1


def _canonical_noise(text: str) -> str:
    kind, colon, argument = (part.strip() for part in text.partition(":"))
    if kind.casefold() == "none" and not colon:
        return "none"
    if kind not in NOISES:
        forms = (f"{name.casefold()}:{'FILE' if name == 'Matrix' else 'P'}" for name in NOISES)
        raise unknown_name("group_noise", text, ["none", *forms])
    return NOISES[kind]._spelled(argument)


_HIDING = Condition(
    "with labeled_fraction below 1", lambda c: typed(_Simulation, c).labeled_fraction < 1
)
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
    return typed(_Simulation, config).changes_groups


def is_simulated(config: Config) -> bool:
    return simulates_groups(config) or typed(_Simulation, config).class_noise > 0


def with_classes(labels: Observed, y: np.ndarray) -> Observed:
    """Each row keeps its attribute, and its group follows its class in `y`."""
    return replace(labels, y=y, group=labels.space.group_of(y, labels.attribute))


def needs_reference(config: Config) -> bool:
    kind = typed(_Simulation, config).noise
    return kind is not None and issubclass(kind, RealisticNoise)


def observe(
    given: Observed, split: str, config: Config, reference: Reference | None = None
) -> Observed:
    """The labels of split "train" or "val" after the noise and hiding that `config` asks for.

    A row's fate depends on the seed and its position. Of the evidence, only the column changes.
    """
    asked = typed(_Simulation, config)
    seed = [asked.seed, _STREAMS[split]]
    if asked.class_noise:
        given = _with_wrong_classes(given, asked.class_noise, seed)
    if not asked.changes_groups:
        return given
    seen = replace(given, partial=None, evidence=None)  # simulations know whole labels alone
    if (evidence := given.evidence) is not None:
        if split == "train" and (evidence.column < 0).all():
            name = "group_noise" if asked.noise else "labeled_fraction"
            raise InputError(f"there is no attribute column for {name} to change. Leave it out")
        seen = replace(seen, group=given.space.group_of(given.y, evidence.column))
    if kind := asked.noise:
        noise = kind(config, reference, split) if issubclass(kind, RealisticNoise) else kind(config)
        seen = _corrupted(seen, noise, np.random.default_rng([*seed, 0]))
    if asked.labeled_fraction < 1 and (split == "train" or asked.hide_val_labels):
        draw = np.random.default_rng([*seed, 2]).random(len(given))
        seen = _hidden(seen, asked.labeled_fraction, asked.label_sampling, draw)
    if evidence is None:
        return seen
    evidence = replace(evidence, column=seen.attribute)
    best = given.space.group_of(given.y, evidence.best_label())
    return replace(seen, group=np.where(best == MISSING, seen.group, best), evidence=evidence)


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
