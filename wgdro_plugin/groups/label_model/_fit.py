"""The one fit of the model of the labels, on the training and validation rows together."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._evidence import COLUMN, MISSING
from wgdro_plugin.data._observed import symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._correction import Correction
from wgdro_plugin.groups.label_model._few_labels import fit_few_labels
from wgdro_plugin.groups.label_model._finding import FEW_LABELS, VOTE_RATE, Finding, find_mistakes
from wgdro_plugin.groups.label_model._model import Belief, LabelModel
from wgdro_plugin.groups.label_model._prior import Scored, normalized, posterior
from wgdro_plugin.groups.label_model._sources import Scope, Sources, evidence_of

_FEW_SHARE = 0.35  # of the training rows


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

    @property
    def is_plain(self) -> bool:
        """Whether only the features have checked the labels."""
        return bool(self.finding and self.finding.basis == "features" and not self.model.correction)


def fit_label_model(splits: list[Split], options: NoiseOptions) -> Fitted:
    scope = Scope.of(evidence_of(splits))
    rows, k, has_column = Sources.of(splits, scope), len(scope.values), COLUMN in scope.sources
    finding = _finding(splits, rows, has_column, options)
    confusion = finding.confusion if finding else Confusion.constant(np.eye(k))
    if finding and not _is_few(finding, rows):
        scored, is_few = [finding.scored], False
        if _can_correct(rows, finding):
            scored.append(fit_few_labels(rows, rows.verified, np.eye(k), options.seed))
    else:
        # A few lone votes, such as a zero-shot model's, cannot show their own mistakes.
        is_lone = finding is not None and finding.basis == "features"
        if finding and is_lone and not has_column and finding.noise.fit.rate <= VOTE_RATE:
            confusion = Confusion.constant(symmetric_transition(k, VOTE_RATE))
        label = np.where(rows.verified == MISSING, rows.label, rows.verified)
        transition = normalized(confusion.tables.mean((0, 1)))
        scored, is_few = [fit_few_labels(rows, label, transition, options.seed)], True
        if is_lone and scored[0].prior.is_blind:
            confusion = Confusion.constant(np.eye(k))
    model = LabelModel(scope, tuple(each.prior for each in scored), confusion)
    if scored[1:]:
        start = [1.0, 0.0, 0.0] if scored[1].prior.is_blind else [0.5, 0.5, 0.0]
        model = replace(model, correction=Correction.fit(rows, *model.terms(rows, scored), start))
    return Fitted(model, model.beliefs(splits, rows, scored), finding, is_few)


def _finding(
    splits: list[Split], rows: Sources, has_column: bool, options: NoiseOptions
) -> Finding | None:
    has_labels, rate = (rows.label != MISSING).any(), options.noise_rate
    if (rate is not None or options.noise_model != "auto") and (rows.overlap or not has_labels):
        why = "the sources show their own noise" if has_labels else "verified values are trusted"
        raise InputError(f"{why}. Leave out noise_rate and noise_model")
    if not has_labels:
        return None
    kind = options.noise_model if rate is None else "constant"
    found = find_mistakes(rows, splits[0].features, has_column, kind, options.seed)
    if rate is None:
        return found
    sure = contradicted(splits).mean()
    stated = symmetric_transition(rows.n_values, max(rate - sure, 0) / (1 - sure or 1))
    scored = Scored.of(found.labeled, found.labeled.refit(found.noise.fit, stated))
    return replace(found, scored=scored, confusion=Confusion.constant(stated), basis="stated")


def contradicted(splits: list[Split]) -> np.ndarray:
    """Per label: whether it names a group of another class, and so is surely wrong."""
    return np.concatenate([s.observed.contradicted[s.observed.labeled] for s in splits])


def _is_few(finding: Finding, rows: Sources) -> bool:
    """Whether the prior should learn from the unlabelled rows too. That search has no kernel."""
    is_labeled = finding.labeled.mask[rows.split == 0]
    needs_kernel = finding.scored.prior.probe.kernels and (rows.verified == MISSING).all()
    is_few = is_labeled.sum() <= min(FEW_LABELS, _FEW_SHARE * len(is_labeled))
    return bool(is_few and finding.basis != "clusters" and not needs_kernel)


def _can_correct(rows: Sources, finding: Finding) -> bool:
    """Labels that were taken as right stay so until a verified row contradicts one.

    Rows that were picked by their answer, such as a list of corrections or of one value's rows,
    say nothing of the others. Their labels are wrong more often than chance and the features allow.
    """
    own = (rows.verified != MISSING) & (rows.label != MISSING)
    is_wrong = rows.label[own] != rows.verified[own]
    doubts = 1 - posterior(finding.scored.logits)[own, rows.label[own]]
    most = max(doubts.sum(), own.sum() / 2) + np.sqrt(own.sum())
    is_fair = is_wrong.sum() <= most or rows.sampled[own].mean() > 0.5
    is_news = is_wrong.any() or (finding.likelihood[own] > 0).sum() > own.sum() or rows.proxy.any()
    return bool(is_fair and is_news and len(set(rows.verified) - {MISSING}) > 1)
