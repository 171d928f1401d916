"""The fit as the later stages read it, for one attribute or for several.

Several are fitted one by one, and their beliefs multiplied. That takes the attributes for
independent given the input and the class, and their mistakes too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._crossing import Crossing
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._classes import ClassNoise, fit_class_noise
from wgdro_plugin.groups.label_model._fit import NoiseOptions, fit_label_model
from wgdro_plugin.groups.label_model._model import Belief, LabelModel
from wgdro_plugin.groups.label_model._prior import normalized
from wgdro_plugin.groups.label_model._summary import summarized, with_attributes, with_classes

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
        values = np.concatenate(list(map(_ignoring_class, found.beliefs, splits)))
        value = np.unique(values, return_inverse=True)[1]
        # Without groups to weigh alike, a real minority would pass for mistakes.
        if space.regression or found.is_blind or not value.any():
            return found
        classes = fit_class_noise(splits, value, options.seed)
        estimate = with_classes(found.estimate, classes, splits[0])
        return replace(found, estimate=estimate, classes=classes)

    def weighted(self, number: int, observed: Observed, memberships: np.ndarray) -> np.ndarray:
        """Of the training (0) or validation rows (1), by the chance that their class is right."""
        if self.classes is None or not self.classes.rate:
            return memberships
        rows = number * len(self.beliefs[0].prior) + np.arange(len(observed))
        return memberships * self.classes.belief[rows, observed.y][:, None]


def _ignoring_class(belief: Belief, split: Split) -> np.ndarray:
    """Each row's likeliest value, without the pull of a class that may be wrong."""
    shares = indicator(y := split.observed.y, y.max() + 1) @ belief.posterior + 1
    return (belief.posterior * shares.sum(0) / shares[y]).argmax(1)


def _fit_one(splits: list[Split], options: NoiseOptions) -> Denoised:
    if all((split.observed.sources.best_label() == MISSING).all() for split in splits):
        raise InputError("no training row has a usable attribute label. Label some of them")
    fitted = fit_label_model(splits, options)
    estimate, model = summarized(fitted, splits, options.noise_rate), fitted.model
    reviewed = np.zeros(splits[0].observed.space.n_attributes, bool)
    if fitted.finding and not np.isnan(estimate.noise_rate or 0):
        reviewed[model.scope.values] = ~(fitted.finding.noise.kept & fitted.is_plain)
    is_blind = fitted.has_few_labels and model.priors[0].is_blind
    return Denoised(estimate, (model,), fitted.beliefs, reviewed, is_blind)


def belief_about(split: Split, models: tuple[LabelModel, ...]) -> Belief:
    """For rows that the fit has not seen."""
    if (crossing := split.observed.space.crossing) is None or len(models) == 1:
        return models[0].belief(split)
    return _product(crossing, [m.belief(_alone(split, crossing, i)) for i, m in enumerate(models)])


def _fit_several(splits: list[Split], options: NoiseOptions) -> Denoised:
    """A stated rate is that of whole labels, and is shared equally by the attributes."""
    observed, stated = splits[0].observed, options.noise_rate
    crossing = observed.space.crossing
    assert crossing is not None
    each = replace(options, noise_rate=stated and 1 - (1 - stated) ** (1 / len(crossing.names)))
    parts, estimates, transition, reviewed = [], {}, np.ones(1), np.zeros(1, bool)
    for i, (name, codes) in enumerate(zip(crossing.names, crossing.codes.T, strict=True)):
        try:
            parts.append(part := _fit_one([_alone(split, crossing, i) for split in splits], each))
        except InputError as error:
            raise InputError(f"attribute {name!r}: {error}") from error
        estimates[name] = replace(part.estimate, attribute_values=tuple(crossing.values[i]))
        transition = transition * np.asarray(part.estimate.transition)[np.ix_(codes, codes)]
        reviewed = reviewed | part.reviewed[codes]
    beliefs = [_product(crossing, own) for own in zip(*(p.beliefs for p in parts), strict=True)]
    memberships = observed.space.spread(observed.y, beliefs[0].posterior)
    is_wrong = 1 - (memberships * observed.one_hot()).sum(1)[observed.labeled]
    estimate = GroupEstimate(memberships=memberships, noise_rate=stated, by_attribute=estimates)
    estimate = with_attributes(replace(estimate, transition=normalized(transition)), is_wrong)
    models, is_blind = tuple(p.models[0] for p in parts), all(p.is_blind for p in parts)
    return Denoised(estimate, models, beliefs, reviewed, is_blind)


def _alone(split: Split, crossing: Crossing, i: int) -> Split:
    """The same rows, labelled with attribute `i` alone."""
    observed, names = split.observed, tuple(map(str, crossing.values[i]))
    space = replace(observed.space, n_attributes=len(names), value_names=names, crossing=None)
    label_class, combination = np.divmod(observed.group, observed.space.n_attributes)
    own = np.full(len(split), MISSING) if observed.partial is None else observed.partial[:, i]
    whole = label_class * len(names) + crossing.codes[combination, i]
    group = np.where(observed.labeled, whole, space.group_of(observed.y, own))
    observed = replace(observed, group=group, space=space, partial=None)
    alone = split.held_out(split.features, observed)
    alone.z, alone.units = split.z, split.units
    return alone


def _product(crossing: Crossing, beliefs: Sequence[Belief]) -> Belief:
    parts = [np.array(b)[..., codes] for b, codes in zip(beliefs, crossing.codes.T, strict=True)]
    joint = normalized(np.maximum(parts, _LEAST_BELIEF).prod(0))
    return Belief(*np.where(joint > 1e-20, joint, 0))
