"""What a fit tells its user: the noise rate with its interval, each source's quality, a note."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from wgdro_plugin.data._evidence import COLUMN, MISSING, MODEL, PROXY, Evidence
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import rows_to_verify
from wgdro_plugin.groups._shares import wilson
from wgdro_plugin.groups.label_model._classes import ClassNoise
from wgdro_plugin.groups.label_model._fit import Fitted, contradicted_share
from wgdro_plugin.groups.label_model._sources import evidence_of, share_wrong

_WIDEST_INTERVAL = 0.15  # of a known rate, unless it lies above `_SURELY_NOISY`
_SURELY_NOISY = 0.02
_SMALLEST_SAMPLE = 20
_MOST_NAMED = 20
_NO_SAMPLE = (
    "The checked rows' classes and labels are unlike the others', so they are no random sample "
    "and do not measure the rate. Pass such rows as `known`."
)
_Rate = tuple[float, float, float]  # the estimate, and the ends of its interval


def summarized(fitted: Fitted, splits: list[Split], stated: float | None) -> GroupEstimate:
    observed, finding = splits[0].observed, fitted.finding
    evidence = evidence_of(splits)
    belief = np.vstack([belief.posterior for belief in fitted.beliefs])
    labels = {name: own for name, own in evidence.labels().items() if (own != MISSING).any()}
    # The rate is that of the column, or else of all votes, or else of the proxy's likeliest values.
    kinds = [[evidence.column], [*evidence.votes.values()], [labels.get(PROXY, evidence.column)]]
    kinds = [kind for kind in kinds if np.any(np.array(kind) != MISSING)]
    trained_on = (kind for kind in kinds if np.any(np.array(kind)[:, : len(observed)] != MISSING))
    main = next(trained_on, kinds[0] if kinds else [])
    is_random = _looks_random(splits)
    rate, basis = _from_fit(fitted, main, belief, evidence), finding and finding.basis
    if rate and (sure := contradicted_share(splits)):
        rate = _with_contradictions(rate, sure, int(sum(s.observed.labeled.sum() for s in splits)))
    elif is_random and (sample := _from_sample(main, evidence)):
        rate, basis = _narrowed(sample, rate), "checked"
    fields: dict[str, Any] = {}
    if rate is not None:
        value, low, high = map(float, rate)
        is_known = basis == "checked" or high - low <= _WIDEST_INTERVAL or low >= _SURELY_NOISY
        fields = {"noise_rate": value if is_known else np.nan, "identifiable": is_known}
        fields |= {
            "noise_rate_interval": (low * is_known, high),
            "identified_by": basis if is_known else None,
        }
        fields["_rate_error"] = (value - low) / 1.96
    notes, warns = _notes(fitted, splits, evidence, fields)
    if not is_random:
        notes, warns = [*notes, _NO_SAMPLE], True
    if stated is not None:
        is_far = fields["identifiable"] and not low <= stated <= high
        notes += [f"The noise rate is used as stated{f'; the data point to {value:.1%}' * is_far}."]
        fields = {"noise_rate": stated, "identifiable": fields["identifiable"]}
    is_told = bool(fields.get("identifiable") or stated is not None)
    return GroupEstimate(
        memberships=observed.space.spread(observed.y, fitted.beliefs[0].posterior),
        transition=_transition(main, belief),
        by_source={name: _quality(own, belief, is_told) for name, own in labels.items()}
        if labels.keys() - {COLUMN}
        else None,
        note=" ".join(notes),
        _warns=warns,
        **fields,
    )


def with_classes(estimate: GroupEstimate, classes: ClassNoise, train: Split) -> GroupEstimate:
    (low, high), note = classes.interval, estimate.note
    if classes.rate:
        note += (
            f" About {classes.rate:.1%} of the classes look wrong (95% interval {low:.1%} to "
            f"{high:.1%}). Training weighs each row by the chance that its class is right. Figures "
            "are scored against the classes as given, so wrong ones lower them."
        )
    return replace(
        estimate,
        class_noise_rate=classes.rate if classes.rate or high <= _WIDEST_INTERVAL else np.nan,
        class_noise_rate_interval=classes.interval,
        class_reliability=classes.belief[np.arange(len(train)), train.observed.y],
        note=note.strip(),
    )


def _from_fit(
    fitted: Fitted, main: list[np.ndarray], belief: np.ndarray, evidence: Evidence
) -> _Rate | None:
    if not main:
        return None
    if (finding := fitted.finding) is None:  # a proxy beside verified rows
        return share_wrong(np.transpose(main), belief), 0.0, 1.0
    rate, (low, high) = finding.rate, finding.interval
    if len(fitted.model.confusion.tables) > 1:  # the finding's rate is that of all sources
        rate = share_wrong(np.transpose(main), belief)
        low, high = rate / 2 * (rate > _SURELY_NOISY), 2 * rate + 3 / len(belief)
    elif fitted.model.correction is not None:
        rate = share_wrong(np.transpose(main), belief)
        low, high = (
            min(low, rate / 2 if finding.basis == "clusters" else rate),
            max(high, 1.5 * rate),
        )
    if fitted.model.scope.sources == (MODEL,) and finding.basis == "features":
        high = 1.0  # the features confirm what a model made of them, right or wrong
    given = np.array(main)
    surely = (
        (given != evidence.verified) & (given != MISSING) & (evidence.verified != MISSING)
    ).sum()
    low = max(low, surely / (n_given := (given != MISSING).sum()))
    high = min(high, ((given != evidence.verified) & (given != MISSING)).sum() / n_given)
    return min(max(rate, low), max(high, low)), low, max(high, low)


def _looks_random(splits: list[Split]) -> bool:
    """Pearson's test of the checked rows' classes and labels against the others' of their split."""
    statistic, freedom = 0.0, 0
    for observed in (split.observed for split in splits if split.observed.sources.sampled.any()):
        label, sampled = observed.sources.unverified(), observed.sources.sampled
        cell = (observed.y * observed.space.n_attributes + label)[label != MISSING]
        found = np.bincount(cell, sampled[label != MISSING])
        expected = np.bincount(cell) * found.sum() / max(len(cell), 1)
        statistic += (np.square(found - expected) / expected.clip(min=5)).sum()
        freedom += (expected > 0).sum()
    return not freedom or bool(chdtrc(freedom, statistic) > 1e-4)


def _from_sample(main: list[np.ndarray], evidence: Evidence) -> _Rate | None:
    given = np.array(main).reshape(len(main), len(evidence.sampled))[:, evidence.sampled]
    if (n := int((given != MISSING).any(0).sum())) < _SMALLEST_SAMPLE:
        return None
    share = (given != evidence.verified[evidence.sampled])[given != MISSING].mean()
    low, high = wilson(np.array(round(share * n) / n), np.array(n), ndtri(0.975))
    return share, float(low), float(high)


def _narrowed(sample: _Rate, fit: _Rate | None) -> _Rate:
    """The sample assumes nothing, so it decides, unless the fit is the narrower and agrees."""
    if fit is None or not sample[1] <= fit[0] <= sample[2] or np.ptp(fit) >= np.ptp(sample):
        return sample
    return fit[0], min(max(fit[1], sample[1]), sample[0]), max(min(fit[2], sample[2]), sample[0])


def _with_contradictions(flips: _Rate, share: float, n: int) -> _Rate:
    """From the rate among the labels that fit their class."""
    rate = share + (1 - share) * flips[0]
    margin = 1.96 * (1 - flips[0]) * np.sqrt(share * (1 - share) / n)
    below, above = np.hypot((1 - share) * (np.array(flips[1:]) - flips[0]), margin)
    return rate, max(rate - below, 0), min(rate + above, 1)


def _transition(labels: list[np.ndarray], belief: np.ndarray) -> np.ndarray:
    """(true value, label)."""
    k = belief.shape[1]
    counts = sum((belief.T @ one_hot(own, k) for own in labels), np.zeros((k, k)))
    counts += np.diag(counts.sum(1) == 0)
    return counts / counts.sum(1, keepdims=True)


def _quality(label: np.ndarray, belief: np.ndarray, is_known: bool) -> dict[str, Any]:
    return {
        "labels": int((label != MISSING).sum()),
        "noise_rate": share_wrong(label[:, None], belief) if is_known else None,
        "transition": _transition([label], belief).tolist() if is_known else None,
    }


def _notes(
    fitted: Fitted, splits: list[Split], evidence: Evidence, fields: dict[str, Any]
) -> tuple[list[str], bool]:
    """Also whether they must not go unread."""
    finding, model, notes = fitted.finding, fitted.model, []
    n_labels, warnings = int((evidence.best_label() != MISSING).sum()), []
    if len(model.scope.values) < 2:
        warnings += ["Every label has the same value, so the groups are the classes. Label others."]
    elif fitted.has_few_labels and n_labels < len(evidence.column):
        if model.priors[0].slopes.any():
            notes += [
                f"The other rows' groups are estimated from {n_labels:,} labels and the features."
            ]
        else:
            warnings += [
                f"These {n_labels:,} labels do not show how to read the attribute from the "
                "features, so the groups are little more than the classes, and their figures hide "
                "any gap between them. Label more rows."
            ]
    if n_verified := int((evidence.verified != MISSING).sum()):
        given = evidence.unverified()
        n_wrong = ((given != evidence.verified) & (np.minimum(given, evidence.verified) >= 0)).sum()
        notes += [f"{n_verified:,} confirmed answers are trusted."]
        notes += [f"{n_wrong:,} of them correct a label; the rate is that before them."] * bool(
            n_wrong
        )
    if MODEL in evidence.votes:
        n_guessed = int(((evidence.votes[MODEL] != MISSING) & (evidence.verified == MISSING)).sum())
        notes += [f"{n_guessed:,} answers are model-labelled, and count as noisy."]
    if fields.get("identifiable") is False and not (finding and finding.basis == "stated"):
        high = fields["noise_rate_interval"][1]
        why = "the features say too little about the attribute labels"
        why = f"the data bound it only from above, at {high:.0%}" if high < 1 else why
        kept = model.correction is None and not (finding and finding.rate)
        what = "proxy's probabilities" if model.scope.sources == (PROXY,) else "given labels"
        (notes if fitted.has_few_labels else warnings).append(
            f"The noise cannot be identified: {why}{f', so the {what} are kept' * kept}. "
            + rows_to_verify(n_labels)
        )
    if finding and model.correction is None and not finding.unseen.all():
        warnings += _kept_values(fitted, splits[0], evidence.best_label())
    return [*notes, *warnings], bool(warnings)


def _kept_values(fitted: Fitted, train: Split, label: np.ndarray) -> list[str]:
    finding, values, space = fitted.finding, fitted.model.scope.values, train.observed.space
    assert finding is not None
    names = space.value_names or [str(value) for value in range(space.n_attributes)]
    reasons = {
        "{} would not say so much about the class if it were noise": values[finding.telling],
        "the features do not single out {}": values[finding.unseen & ~finding.telling],
        "too few rows are labelled {}": np.setdiff1d(label[label != MISSING], values),
    }
    parts = [
        why.format(
            ", ".join(repr(names[value]) for value in own[:_MOST_NAMED])
            + f" and {len(own) - _MOST_NAMED} more" * (len(own) > _MOST_NAMED)
        )
        for why, own in reasons.items()
        if len(own)
    ]
    return [f"Some values keep their labels: {'; '.join(parts)}."] if parts else []
