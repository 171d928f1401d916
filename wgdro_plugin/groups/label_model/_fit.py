"""The one fit of the model of the labels, on the training and validation rows together."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.data._evidence import COLUMN, MISSING
from wgdro_plugin.data._observed import symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups.label_model import _unverified
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._correction import Correction
from wgdro_plugin.groups.label_model._few_labels import fit_few_labels
from wgdro_plugin.groups.label_model._kernel_probe import KernelProbe
from wgdro_plugin.groups.label_model._model import Belief, LabelModel
from wgdro_plugin.groups.label_model._prior import Scored
from wgdro_plugin.groups.label_model._probes import Probes
from wgdro_plugin.groups.label_model._sources import Scope, Sources, evidence_of, units_of
from wgdro_plugin.groups.label_model._unverified import Finding

_FEW_LABELS, _FEW_SHARE = 600, 0.35  # at most so many, and so large a share of the training rows
_FEWEST_COMPARED = 20
_LEAST_VOTE_NOISE = 0.1  # assumed of a few lone votes, such as a zero-shot model's


@dataclass(frozen=True)
class NoiseOptions:
    seed: int = 0
    noise_model: str = "auto"
    noise_rate: float | None = None


@dataclass(frozen=True)
class Fitted:
    model: LabelModel
    beliefs: list[Belief]  # of each split
    finding: Finding | None  # None where every label is verified
    has_few_labels: bool


def fit_label_model(splits: list[Split], options: NoiseOptions) -> Fitted:
    scope = Scope.of(evidence_of(splits))
    rows, identity = Sources.of(splits, scope), np.eye(len(scope.values))
    units = units_of(splits)
    finding = _finding(splits, rows, scope, options)
    if finding and (differs := _splits_differ(rows, finding)):
        pooled, finding = finding, _finding(splits, rows.labeled_in(0), scope, options)
        # A constant confusion suits any prior, and all labels together teach the better one.
        if finding and pooled.rate and finding.confusion.cuts is None:
            finding = replace(finding, scored=pooled.scored)
    label = np.where(rows.verified == MISSING, rows.label, rows.verified)
    n_own = int((rows.label[rows.split == 0] != MISSING).sum())
    is_few = n_own <= min(_FEW_LABELS, _FEW_SHARE * len(splits[0]))
    confusion = finding.confusion if finding else Confusion.constant(identity)
    # The search for few labels has no kernel probe, and finds no mistakes of its own.
    if finding is None or (
        is_few and finding.basis != "clusters" and not _needs_kernel(finding, rows)
    ):
        if finding and finding.basis == "features" and COLUMN not in scope.sources:
            assumed = symmetric_transition(len(identity), _LEAST_VOTE_NOISE)
            confusion = (
                confusion if finding.rate > _LEAST_VOTE_NOISE else Confusion.constant(assumed)
            )
        transition = confusion.tables.mean((0, 1))
        transition /= transition.sum(1, keepdims=True)
        scored = [fit_few_labels(rows, label, transition, units, options.seed)]
        if scored[0].is_blind and finding and finding.basis == "features":
            confusion = Confusion.constant(identity)
    else:
        scored, is_few = [finding.scored], False
    model = LabelModel(scope, (scored[0].prior,), confusion)
    if _needs_correction(rows, model, scored[0], is_few):
        if not is_few:
            scored.append(fit_few_labels(rows, rows.verified, identity, units, options.seed))
        model = _corrected(model, rows, scored)
    beliefs = model.beliefs(splits, rows, [each.logits for each in scored])
    if finding and differs and model.correction is None:
        own = _unverified.refined(rows.labeled_in(1), scored[0], np.ones_like(scored[0].logits))[0]
        beliefs[1] = replace(model, confusion=own).beliefs(splits, rows, [scored[0].logits])[1]
    return Fitted(model, beliefs, finding, is_few)


def _finding(
    splits: list[Split], rows: Sources, scope: Scope, options: NoiseOptions
) -> Finding | None:
    is_stated = options.noise_rate is not None or options.noise_model != "auto"
    if (rows.label == MISSING).all():
        if is_stated:
            raise InputError("verified values are trusted. Leave out noise_rate and noise_model")
        return None
    if rows.overlap and is_stated:
        raise InputError(
            "several sources show their own noise. Leave out noise_rate and noise_model"
        )
    with _steps_shown() as tick:
        probes = Probes.of(
            rows if rows.overlap else rows.merged(), units_of(splits), options.seed, tick
        )
        features = splits[0].features
        if rows.overlap:
            return _unverified.from_votes(probes, COLUMN in scope.sources, features)
        if options.noise_rate is None:
            return _unverified.from_one_source(probes, options.noise_model, features)
        sure = contradicted_share(splits)
        flips = max(options.noise_rate - sure, 0) / (1 - sure or 1)
        return _unverified.from_stated_rate(probes, flips, features)


def _splits_differ(rows: Sources, finding: Finding) -> bool:
    """Whether one confusion fails to explain both, as where only validation labels are clean."""
    masks = [(rows.split == number) & (rows.label != MISSING) for number in (0, 1)]
    if rows.overlap or min(mask.sum() for mask in masks) < _FEWEST_COMPARED:
        return False
    (prior, logits), confusion = finding.scored, finding.confusion
    chances = softmax(prior.adapted(logits, rows, confusion.likelihood(rows, logits)), axis=1)
    shown = replace(rows, labels=chances.argmax(1)[:, None])
    excess = (rows.label == shown.label) - (chances * confusion.likelihood(shown, logits)).sum(1)
    error = np.sqrt(sum(excess[mask].var() / mask.sum() for mask in masks))
    return bool(abs(excess[masks[0]].mean() - excess[masks[1]].mean()) > 3 * error + 0.02)


def contradicted_share(splits: list[Split]) -> float:
    """Of the labels: those that name a group of another class, and so are surely wrong."""
    n_labeled = sum(split.observed.labeled.sum() for split in splits)
    return float(sum(split.observed.contradicted.sum() for split in splits) / max(n_labeled, 1))


def _needs_kernel(finding: Finding, rows: Sources) -> bool:
    return isinstance(finding.scored.prior.probe, KernelProbe) and bool((rows.verified < 0).all())


def _needs_correction(rows: Sources, model: LabelModel, scored: Scored, is_few: bool) -> bool:
    """Labels that were taken as right stay so until a verified row contradicts one."""
    verified = np.flatnonzero(rows.verified != MISSING)
    if model.scope.reads_proxy or is_few:
        return bool(len(verified)) and model.scope.reads_proxy
    likelihood = model.confusion.likelihood(rows, scored.logits)[verified]
    is_sure = (likelihood > 0).sum(1) == 1
    is_confirmed = is_sure & (rows.label[verified] == rows.verified[verified])
    return bool((~is_confirmed & (rows.label[verified] != MISSING)).any())


def _corrected(model: LabelModel, rows: Sources, scored: list[Scored]) -> LabelModel:
    model = replace(model, priors=tuple(each.prior for each in scored))
    terms, likelihood = model.terms(rows, [each.logits for each in scored])
    start = [1.0] if len(scored) == 1 else [1.0, 0.0] if scored[1].is_blind else [0.5, 0.5]
    return replace(model, correction=Correction.fit(rows, terms, likelihood, [*start, 0.5]))


@contextmanager
def _steps_shown() -> Iterator[Callable[[], object]]:
    steps = (step for step in progress_bar(itertools.count(), "estimating the noise"))
    with closing(steps):
        next(steps)
        yield steps.__next__
