"""The fit as the later stages read it, for one attribute or for several.

Several are fitted one by one, and their beliefs multiplied. That takes the attributes for
independent given the input and the class, and their mistakes too.
"""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._classes import ClassNoise, fit_class_noise
from wgdro_plugin.groups.label_model._fit import NoiseOptions, fit_label_model
from wgdro_plugin.groups.label_model._model import Belief, LabelModel
from wgdro_plugin.groups.label_model._summary import summarized, with_classes

_LEAST_BELIEF = 1e-30  # a row may be sure of a combination that no label names


@dataclass(frozen=True)
class Denoised:
    estimate: GroupEstimate
    models: tuple[LabelModel, ...]  # one for each attribute
    beliefs: list[Belief]  # about the training rows, and any validation rows
    reviewed: np.ndarray  # per attribute value: whether the fit could tell its wrong labels
    is_blind: bool  # whether most rows' groups are only their classes
    classes: ClassNoise | None = None  # None where wrong classes could not be looked for

    @classmethod
    def fit(cls, splits: list[Split], options: NoiseOptions) -> "Denoised":
        space = splits[0].observed.space
        found = (_fit_several if space.crossing else _fit_one)(splits, options)
        values = [
            _ignoring_class(b, s.observed.y) for b, s in zip(found.beliefs, splits, strict=True)
        ]
        value = np.unique(np.concatenate(values), return_inverse=True)[1]
        # Without groups to weigh alike, a real minority would pass for mistakes.
        if space.regression or found.is_blind or not value.any():
            return found
        classes = fit_class_noise(splits, value, options.seed)
        return replace(
            found, estimate=with_classes(found.estimate, classes, splits[0]), classes=classes
        )

    def weighted(self, number: int, observed: Observed, memberships: np.ndarray) -> np.ndarray:
        """Of the training (0) or validation rows (1), by the chance that their class is right."""
        if self.classes is None or not self.classes.rate:
            return memberships
        rows = number * len(self.beliefs[0].prior) + np.arange(len(observed))
        return memberships * self.classes.belief[rows, observed.y][:, None]


def _ignoring_class(belief: Belief, y: np.ndarray) -> np.ndarray:
    """Each row's likeliest value, without the pull of a class that may be wrong."""
    shares = indicator(y, y.max() + 1) @ belief.posterior + 1
    return (belief.posterior * shares.sum(0) / shares[y]).argmax(1)


def _fit_one(splits: list[Split], options: NoiseOptions) -> Denoised:
    if all((split.observed.sources.best_label() == MISSING).all() for split in splits):
        raise InputError("no training row has a usable attribute label. Label some of them")
    fitted = fit_label_model(splits, options)
    estimate, finding = summarized(fitted, splits, options.noise_rate), fitted.finding
    reviewed = np.zeros(splits[0].observed.space.n_attributes, bool)
    if finding and not np.isnan(estimate.noise_rate or 0):
        is_kept = (finding.unseen | finding.telling) & (fitted.model.correction is None)
        reviewed[fitted.model.scope.values] = ~is_kept
    is_blind = fitted.has_few_labels and not fitted.model.priors[0].slopes.any()
    return Denoised(estimate, (fitted.model,), fitted.beliefs, reviewed, is_blind)


def belief_about(split: Split, models: tuple[LabelModel, ...]) -> Belief:
    """For rows that the fit has not seen."""
    if len(models) == 1:
        return models[0].belief(split)
    return _product(split, [model.belief(_alone(split, i)) for i, model in enumerate(models)])


def _fit_several(splits: list[Split], options: NoiseOptions) -> Denoised:
    """A stated rate is that of whole labels, and is shared equally by the attributes."""
    observed, stated = splits[0].observed, options.noise_rate
    crossing = observed.space.crossing
    assert crossing is not None
    each = replace(options, noise_rate=stated and 1 - (1 - stated) ** (1 / len(crossing.names)))
    parts, estimates, transition = [], {}, np.ones((len(crossing.codes),) * 2)
    for i, (name, codes) in enumerate(zip(crossing.names, crossing.codes.T, strict=True)):
        try:
            parts.append(_fit_one([_alone(split, i) for split in splits], each))
        except InputError as error:
            raise InputError(f"attribute {name!r}: {error}") from error
        estimates[name] = replace(parts[-1].estimate, attribute_values=tuple(crossing.values[i]))
        transition *= np.asarray(estimates[name].transition)[np.ix_(codes, codes)]
    beliefs = [_product(s, [part.beliefs[n] for part in parts]) for n, s in enumerate(splits)]
    memberships = observed.space.spread(observed.y, beliefs[0].posterior)
    estimate = GroupEstimate(
        memberships=memberships,
        noise_rate=stated,
        transition=transition / transition.sum(1, keepdims=True),
        identifiable=all(estimate.identifiable for estimate in estimates.values()),
        note=" ".join(_remark(name, estimate) for name, estimate in estimates.items()),
        by_attribute=estimates,
        _warns=any(estimate._warns for estimate in estimates.values()),
    )
    if stated is None:
        rows = np.flatnonzero(observed.labeled)
        estimate = _with_whole_rate(estimate, 1 - memberships[rows, observed.group[rows]])
    reviewed = [part.reviewed[codes] for part, codes in zip(parts, crossing.codes.T, strict=True)]
    models, is_blind = tuple(p.models[0] for p in parts), all(p.is_blind for p in parts)
    return Denoised(estimate, models, beliefs, np.any(reviewed, 0), is_blind)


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
    alone = split.held_out(
        split.features, replace(observed, group=group, space=space, partial=None)
    )
    alone.z, alone.units = split.z, split.units
    return alone


def _product(split: Split, beliefs: list[Belief]) -> Belief:
    crossing = split.observed.space.crossing
    assert crossing is not None
    joint = np.ones((2, len(split), len(crossing.codes)))
    for belief, codes in zip(beliefs, crossing.codes.T, strict=True):
        joint *= np.maximum(np.array(belief)[..., codes], _LEAST_BELIEF)
    joint /= joint.sum(2, keepdims=True)
    return Belief(*np.where(joint > 1e-20, joint, 0))


def _with_whole_rate(whole: GroupEstimate, wrong: np.ndarray) -> GroupEstimate:
    """The share of complete labels with any mistake. It is unknown if one attribute's is.

    `wrong` is each one's chance, and shows how often the mistakes fall on the same rows.
    """
    parts = list((whole.by_attribute or {}).values())
    rates = np.nan_to_num(np.array([part.noise_rate for part in parts], float))
    lows, highs = np.array([part.noise_rate_interval for part in parts], float).T
    rate = float(
        np.clip(wrong.mean() if len(wrong) else 1 - (1 - rates).prod(), max(rates), sum(rates))
    )
    low = max(lows.max(), rate - np.linalg.norm(rates - lows))
    high = min(rate + np.linalg.norm(highs - rates), 1)
    rate = rate if whole.identifiable else np.nan
    return replace(whole, noise_rate=rate, noise_rate_interval=(float(low), float(high)))


def _remark(name: str, estimate: GroupEstimate) -> str:
    rate, ends = estimate.noise_rate, estimate.noise_rate_interval
    words = "unknown" if rate is None or np.isnan(rate) else f"{rate:.1%}"
    if words != "unknown" and ends:
        words += f" ({ends[0]:.1%} to {ends[1]:.1%})"
    return f"Noise in {name!r}: {words}. {estimate.note}".strip()
