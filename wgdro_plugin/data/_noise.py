"""Simulated mistakes and gaps in group labels (Schechter 2024, appendix A.0.1)."""

import math
from dataclasses import replace

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import Condition, Config, Setting
from wgdro_plugin.data._observed import MISSING, Observed

_KINDS = ("uniform", "variable", "attribute")
_STREAMS = {"train": 0, "val": 1}


def parse_noise(text: str) -> tuple[str, float]:
    """The kind and rate of a setting such as ``uniform:0.3``."""
    kind, colon, number = (part.strip() for part in text.casefold().partition(":"))
    if kind == "none" and not colon:
        return kind, 0.0
    if kind not in _KINDS:
        raise unknown_name("group_noise", text, ["none", *(f"{kind}:P" for kind in _KINDS)])
    try:
        rate = float(number)
    except ValueError:
        rate = math.nan
    if not 0 <= rate < 1:
        raise InputError(f"group_noise {text!r} needs a rate in [0, 1), such as {kind}:0.3")
    return kind, rate


def _canonical_noise(text: str) -> str:
    kind, rate = parse_noise(text)
    return f"{kind}:{rate!r}" if rate else "none"


_HIDING = Condition("with labeled_fraction below 1", lambda c: c["labeled_fraction"] < 1)
NOISE_SETTINGS = (
    Setting(
        "group_noise",
        str,
        "none",
        "corrupt training and validation groups: none, uniform:P, variable:P or attribute:P",
        normalize=_canonical_noise,
    ),
    Setting("labeled_fraction", float, 1.0, "share of training groups kept", within="(0, 1]"),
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


def is_simulated(config: Config) -> bool:
    return config["group_noise"] != "none" or config["labeled_fraction"] < 1


def observe(given: Observed, split: str, config: Config) -> Observed:
    """The labels of split "train" or "val" after the noise and hiding that `config` asks for.

    A row's fate depends on ``config["seed"]`` and its position. Rows that are wrong at one rate
    are wrong at every higher one.
    """
    wrong, target, kept = (
        np.random.default_rng([config["seed"], _STREAMS[split], use]).random(len(given))
        for use in range(3)
    )
    kind, rate = parse_noise(config["group_noise"])
    seen = replace(given, group=_corrupted(given, kind, given.labeled & (wrong < rate), target))
    if config["labeled_fraction"] < 1 and (split == "train" or config["hide_val_labels"]):
        return _hidden(seen, config["labeled_fraction"], config["label_sampling"], kept)
    return seen


def _corrupted(given: Observed, kind: str, wrong: np.ndarray, draw: np.ndarray) -> np.ndarray:
    """Labels move only among the attribute values that occur in the split."""
    space, group = given.space, given.group.copy()
    values = np.unique(given.attribute[given.labeled])
    if kind == "attribute":
        labels, old = values, given.attribute[wrong]
    else:
        labels, old = space.groups_with(values), group[wrong]
    if len(labels) < 2:
        return group
    position = np.searchsorted(labels, old)
    # An odd group has one more slot, which also leads to the next group.
    extra_slot = position % 2 * (kind == "variable")
    slot = (draw[wrong] * (len(labels) - 1 + extra_slot)).astype(int)
    new = labels[(position + 1 + slot % (len(labels) - 1)) % len(labels)]
    group[wrong] = space.group_of(given.y[wrong], new) if kind == "attribute" else new
    return group


def _hidden(seen: Observed, fraction: float, sampling: str, draw: np.ndarray) -> Observed:
    rows = np.flatnonzero(seen.labeled)
    priority = draw[rows]
    if sampling == "minority_doubled":
        groups, sizes = np.unique(seen.group[rows], return_counts=True)
        smaller_half = groups[np.argsort(sizes, kind="stable")[: len(groups) // 2]]
        priority = priority / (1 + np.isin(seen.group[rows], smaller_half))
    kept = rows[np.argsort(priority)[: max(1, round(fraction * len(rows)))]]
    group = np.full(len(seen), MISSING)
    group[kept] = seen.group[kept]
    return replace(seen, group=group)
