"""Several attributes: the two-stage EM for each, with the posteriors multiplied.

That takes the attributes for independent given the input and the class, and their mistakes too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import estimate_figures, rate_is_unknown
from wgdro_plugin.groups.estimators._base import Fitted

_LEAST_BELIEF = 1e-30  # a row may be sure of a combination that no label names


@dataclass(frozen=True)
class CrossedDenoiser:
    """It answers as a `Denoiser` does, over the combinations."""

    parts: tuple[Denoiser, ...]
    values: np.ndarray
    kept: tuple[int, ...]  # combinations none of whose labels were checked

    def training(self, train: Split, least_noise: float = 0.0) -> np.ndarray:
        return self._memberships(train, lambda part, rows: part.training(rows, least_noise))

    def held_out(self, split: Split) -> np.ndarray:
        return self._memberships(split, lambda part, rows: part.held_out(rows))

    def prior(self, split: Split, *, trained: bool) -> np.ndarray | None:
        priors = [p.prior(_alone(split, i), trained=trained) for i, p in enumerate(self.parts)]
        known = [prior for prior in priors if prior is not None]
        return _product(split, known) if len(known) == len(priors) else None

    def _memberships(self, split: Split, ask: Callable[[Denoiser, Split], Any]) -> np.ndarray:
        alone = [_alone(split, i) for i in range(len(self.parts))]
        beliefs = [
            rows.observed.space.belief(ask(part, rows))
            for part, rows in zip(self.parts, alone, strict=True)
        ]
        return split.observed.space.spread(split.observed.y, _product(split, beliefs))


def fit_several(
    train: Split,
    val: Split | None,
    config: Config,
    fit_one: Callable[[Split, Config, Split | None], Fitted],
) -> tuple[GroupEstimate, CrossedDenoiser]:
    """A stated `noise_rate` is that of whole labels, and is shared equally by the attributes."""
    crossing = train.observed.space.crossing
    assert crossing is not None
    names, codes, noise_rate = crossing.names, crossing.codes, config.get("noise_rate")
    each = None if noise_rate is None else 1 - (1 - noise_rate) ** (1 / len(names))
    estimates, parts, checked = {}, [], np.zeros(len(codes), bool)
    transition = np.ones((len(codes), len(codes)))
    for i, name in enumerate(names):
        held_out = None if val is None else _alone(val, i)
        alone = config | {"noise_rate": each}
        try:
            estimate, part = fit_one(_alone(train, i), alone, held_out)
        except InputError as error:
            raise InputError(f"attribute {name!r}: {error}") from error
        assert part is not None
        estimates[name] = replace(estimate, attribute_values=tuple(crossing.values[i]))
        parts.append(part)
        own = (
            np.eye(len(crossing.values[i])) if estimate.transition is None else estimate.transition
        )
        transition *= own[np.ix_(codes[:, i], codes[:, i])]
        if not _is_unknown(estimate):
            checked |= np.isin(codes[:, i], np.delete(part.values, part.kept))
    kept = tuple(np.flatnonzero(~checked).tolist())
    denoiser = CrossedDenoiser(tuple(parts), np.arange(len(codes)), kept)
    memberships = denoiser.training(train)
    rate, interval = noise_rate, None
    if noise_rate is None and all(part.noise_rate_interval for part in estimates.values()):
        rate, interval = _whole_rate(list(estimates.values()), memberships, train)
    return GroupEstimate(
        memberships=memberships,
        noise_rate=rate,
        noise_rate_interval=interval,
        transition=transition / transition.sum(1, keepdims=True),
        identifiable=all(estimate.identifiable for estimate in estimates.values()),
        note=" ".join(_remark(name, estimate) for name, estimate in estimates.items()),
        by_attribute=estimates,
        _warns=any(estimate._warns for estimate in estimates.values()),
    ), denoiser


def _alone(split: Split, i: int) -> Split:
    """The same rows, labelled with attribute `i` alone."""
    observed, crossing = split.observed, split.observed.space.crossing
    assert crossing is not None
    names = tuple(map(str, crossing.values[i]))
    space = replace(observed.space, n_attributes=len(names), value_names=names, crossing=None)
    label_class, combination = np.divmod(observed.group, observed.space.n_attributes)
    group = label_class * len(names) + crossing.codes[combination, i]
    others = np.full(len(split), MISSING)
    if observed.partial is not None:
        others = space.group_of(observed.y, observed.partial[:, i])
    group = np.where(observed.labeled, group, others)
    if answers := observed.answers:
        answers = replace(answers, before=np.append(crossing.codes[:, i], MISSING)[answers.before])
    observed = replace(observed, group=group, space=space, answers=answers, partial=None)
    alone = split.held_out(split.features, observed)
    alone.z = split.z
    return alone


def _product(split: Split, beliefs: list[np.ndarray]) -> np.ndarray:
    crossing = split.observed.space.crossing
    assert crossing is not None
    joint = np.ones((len(split), len(crossing.codes)))
    for belief, codes in zip(beliefs, crossing.codes.T, strict=True):
        joint *= np.maximum(belief[:, codes], _LEAST_BELIEF)
    joint /= joint.sum(1, keepdims=True)
    return np.where(joint > 1e-20, joint, 0)


def _whole_rate(
    estimates: list[GroupEstimate], memberships: np.ndarray, train: Split
) -> tuple[float, tuple[float, float]]:
    """The share of complete labels with any mistake. It is unknown if one part's is."""
    rates = np.nan_to_num(np.array([estimate.noise_rate for estimate in estimates], float))
    lows, highs = np.array([estimate.noise_rate_interval for estimate in estimates], float).T
    rows = np.flatnonzero(train.observed.labeled)
    # The posteriors show how often the attributes' mistakes fall on the same rows.
    rate = 1 - (
        memberships[rows, train.observed.group[rows]].mean() if len(rows) else (1 - rates).prod()
    )
    rate = float(np.clip(rate, rates.max(), rates.sum()))
    low = max(lows.max(), rate - np.linalg.norm(rates - lows))
    high = min(rate + np.linalg.norm(highs - rates), 1)
    return np.nan if any(map(_is_unknown, estimates)) else rate, (float(low), float(high))


def _is_unknown(estimate: GroupEstimate) -> bool:
    return rate_is_unknown(estimate_figures(estimate))


def _remark(name: str, estimate: GroupEstimate) -> str:
    is_unknown = _is_unknown(estimate) or estimate.noise_rate is None
    rate = "unknown" if is_unknown else f"{estimate.noise_rate:.1%}"
    if not is_unknown and (interval := estimate.noise_rate_interval):
        rate += f" ({interval[0]:.1%} to {interval[1]:.1%})"
    return f"Noise in {name!r}: {rate}. {estimate.note}".strip()
