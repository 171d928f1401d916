"""What a fit tells its user: the noise rate with its interval, each source's quality, a note."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from wgdro_plugin.data._evidence import COLUMN, MISSING, MODEL, PROXY, Evidence
from wgdro_plugin.data._observed import GroupSpace, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import rate_words, rows_to_verify
from wgdro_plugin.groups._shares import Z_95, wilson
from wgdro_plugin.groups.label_model._classes import ClassNoise
from wgdro_plugin.groups.label_model._constant import most_wrong
from wgdro_plugin.groups.label_model._fit import Fitted, contradicted
from wgdro_plugin.groups.label_model._prior import normalized, posterior
from wgdro_plugin.groups.label_model._sources import evidence_of, share_wrong

_WIDEST_INTERVAL = 0.15  # of a known rate, unless it lies above `_SURELY_NOISY`
_SURELY_NOISY = 0.02
_SMALLEST_SAMPLE, _MOST_NAMED = 20, 20


def summarized(fitted: Fitted, splits: list[Split], stated: float | None) -> GroupEstimate:
    observed, evidence = splits[0].observed, evidence_of(splits)
    belief = np.vstack([belief.posterior for belief in fitted.beliefs])
    main = _main(evidence, len(observed))
    memberships = observed.space.spread(observed.y, fitted.beliefs[0].posterior)
    estimate = GroupEstimate(memberships=memberships, transition=_transition(main, belief))
    if fitted.finding:
        rate, basis = _from_fit(fitted, main, belief, evidence.verified), fitted.finding.basis
        if (is_sure := contradicted(splits)).any():  # `rate` is of the labels that fit their class
            rate = 1 - (1 - rate) * (1 - _measured(is_sure.mean(), len(is_sure)))
        elif _looks_random(splits) and (sample := _from_sample(main, evidence)) is not None:
            rate, basis = _narrowed(sample, rate), "checked"
        estimate = _with_rate(estimate, rate, basis, stated)
    labels = {name: own for name, own in evidence.labels().items() if (own != MISSING).any()}
    if labels.keys() - {COLUMN}:
        is_told = bool(estimate.identifiable or stated is not None)
        sources = {name: _quality(own[:, None], belief, is_told) for name, own in labels.items()}
        estimate = replace(estimate, by_source=sources)
    notes, warnings = _notes(fitted, splits, evidence, estimate)
    note = " ".join([*notes, *warnings, estimate.note]).strip()
    return replace(estimate, note=note, _warns=bool(warnings))


def _main(evidence: Evidence, n_training: int) -> np.ndarray:
    """(rows, sources) whose rate is told: the column, or else all votes, or else the proxy's."""
    column, proxy = evidence.column, evidence.labels().get(PROXY, evidence.column)
    kinds = map(np.transpose, ([column], [*evidence.votes.values()] or [column], [proxy]))
    return max(kinds, key=lambda kind: (kind[:n_training].max() >= 0, kind.max() >= 0))


def _with_rate(
    estimate: GroupEstimate, found: np.ndarray, basis: str, stated: float | None
) -> GroupEstimate:
    rate, low, high = found.tolist()
    is_known = basis == "checked" or high - low <= _WIDEST_INTERVAL or low >= _SURELY_NOISY
    estimate = replace(estimate, identifiable=is_known, _rate_error=(rate - low) / Z_95)
    if stated is not None:
        doubt = f"; the data point to {rate:.1%}" if is_known and not low <= stated <= high else ""
        return replace(estimate, noise_rate=stated, note=f"The stated noise rate is used{doubt}.")
    if not is_known:
        return replace(estimate, noise_rate=np.nan, noise_rate_interval=(0.0, high))
    return replace(estimate, noise_rate=rate, noise_rate_interval=(low, high), identified_by=basis)


def with_classes(estimate: GroupEstimate, classes: ClassNoise, train: Split) -> GroupEstimate:
    low, high = classes.interval
    note = (
        f" About {classes.rate:.1%} of the classes look wrong (95% interval {low:.1%} to "
        f"{high:.1%}). Training weighs each row by the chance that its class is right. Figures "
        "are scored against the classes as given, so wrong ones lower them."
    )
    return replace(
        estimate,
        class_noise_rate=classes.rate if classes.rate or high <= _WIDEST_INTERVAL else np.nan,
        class_noise_rate_interval=classes.interval,
        class_reliability=classes.belief[np.arange(len(train)), train.observed.y],
        note=(estimate.note + note).strip() if classes.rate else estimate.note,
    )


def with_attributes(whole: GroupEstimate, is_wrong: np.ndarray) -> GroupEstimate:
    """The rate is the share of complete labels with any mistake, which `is_wrong` estimates."""
    parts = (named := whole.by_attribute or {}).values()
    notes = (f"Noise in {name!r}: {rate_words(p)}. {p.note}".strip() for name, p in named.items())
    is_known, warns = all(p.identifiable for p in parts), any(p._warns for p in parts)
    whole = replace(whole, identifiable=is_known, note=" ".join(notes), _warns=warns)
    if whole.noise_rate is not None:
        return whole
    rates = np.nan_to_num(np.array([part.noise_rate for part in parts], float))
    lows, highs = np.array([part.noise_rate_interval or (0, 0) for part in parts]).T
    rate = float(np.clip(is_wrong.mean() if len(is_wrong) else 1, max(rates), sum(rates)))
    low, high = max(*lows, rate - math.dist(rates, lows)), min(rate + math.dist(highs, rates), 1)
    return replace(whole, noise_rate=rate if is_known else np.nan, noise_rate_interval=(low, high))


def _from_fit(
    fitted: Fitted, main: np.ndarray, belief: np.ndarray, verified: np.ndarray
) -> np.ndarray:
    """The rate of `main` (rows, sources), and the ends of its interval."""
    finding, model = fitted.finding, fitted.model
    assert finding is not None
    labeled, noise, is_given = finding.labeled, finding.noise, main != MISSING
    is_training = labeled.rows.split == 0
    if model.confusion.tables.shape[1] > 1 and is_given[is_training].any():
        is_given &= is_training[:, None]  # the splits' mistakes may differ
    row, label = np.nonzero(is_given)[0], main[is_given]
    rate = noise.fit.rate if finding.basis == "stated" else 1 - belief[row, label].mean()
    # Of two sources that differ, either may be the one that errs.
    n_sources, is_alone = len(model.confusion.tables), main.shape[1] == 1
    is_shown = finding.basis == "clusters" or n_sources > 1 + is_alone
    shown = max(noise.least_rate / (noise.fit.rate or 1), is_shown / 2)  # of the rate
    prior = posterior(finding.critic.adapted(labeled.rows, finding.likelihood))[row]
    high = most_wrong(prior, model.scope.values[prior.argmax(1)] != label, labeled)
    # The features confirm what a model made of them, right or wrong.
    if finding.basis != "clusters" and (noise.unseen.all() or model.scope.sources == (MODEL,)):
        high = 1.0
    if finding.basis == "votes" and is_shown:  # sources that err together look better than they are
        high = min(high, 2 * rate + 3 / len(row))
    differs = label != verified[row]
    low = max(rate * shown * (rate > _SURELY_NOISY), (differs & (verified[row] != MISSING)).mean())
    high = max(min(max(high, 2 * rate - low), differs.mean()), low)
    return np.array([np.clip(rate, low, high), low, high])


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


def _from_sample(main: np.ndarray, evidence: Evidence) -> np.ndarray | None:
    is_given = (main != MISSING) & evidence.sampled[:, None]
    if (n := is_given.any(1).sum()) < _SMALLEST_SAMPLE:
        return None
    return _measured((main != evidence.verified[:, None])[is_given].mean(), n)


def _measured(share: float, n: int) -> np.ndarray:
    return np.array([share, *wilson(np.array(share), np.array(n))])


def _narrowed(sample: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """The sample assumes nothing, so it decides, unless the fit is the narrower and agrees."""
    if not sample[1] <= fit[0] <= sample[2] or np.ptp(fit) >= np.ptp(sample):
        return sample
    return fit.clip([0, sample[1], sample[0]], [1, sample[0], sample[2]])


def _transition(labels: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """(true value, label), of `labels` (rows, sources)."""
    counts = np.sum([belief.T @ one_hot(own, belief.shape[1]) for own in labels.T], 0)
    return normalized(counts + np.diag(counts.sum(1) == 0))


def _quality(labels: np.ndarray, belief: np.ndarray, is_known: bool) -> dict[str, Any]:
    return {
        "labels": int((labels != MISSING).sum()),
        "noise_rate": share_wrong(labels, belief) if is_known else None,
        "transition": _transition(labels, belief).tolist() if is_known else None,
    }


def _notes(
    fitted: Fitted, splits: list[Split], evidence: Evidence, estimate: GroupEstimate
) -> tuple[list[str], list[str]]:
    """Those that may go unread, and those that must not."""
    finding, model, label = fitted.finding, fitted.model, evidence.best_label()
    notes, warnings, is_verified = [], [], evidence.verified != MISSING
    n, given = (label != MISSING).sum(), evidence.unverified()
    if len(model.scope.values) < 2:
        warnings += ["Every label has the same value, so the groups are the classes. Label others."]
    elif fitted.has_few_labels and n < len(label) and model.priors[0].is_blind:
        warnings += [
            f"These {n:,} labels do not show how to read the attribute from the features, "
            "so the groups are little more than the classes, and their figures hide any gap "
            "between them. Label more rows."
        ]
    elif fitted.has_few_labels and n < len(label):
        notes += [f"The other rows' groups are estimated from {n:,} labels and the features."]
    is_guess = evidence.votes.get(MODEL, MISSING) != MISSING
    counted = {
        "confirmed answers are trusted.": is_verified,
        "of them correct a label; the rate is that before them.": (given != label) & (given >= 0),
        "answers are model-labelled, and count as noisy.": is_guess & ~is_verified,
    }
    notes += [f"{rows.sum():,} {words}" for words, rows in counted.items() if rows.any()]
    if not _looks_random(splits):
        warnings += [
            "The checked rows' classes and labels are unlike the others', so they are no random "
            "sample and do not measure the rate. Pass such rows as `known`."
        ]
    if not finding or finding.basis == "stated":
        return notes, warnings
    if not estimate.identifiable and (ends := estimate.noise_rate_interval):
        why = "the features say too little about the attribute labels"
        why = f"the data bound it only from above, at {ends[1]:.0%}" if ends[1] < 1 else why
        what = "proxy's probabilities" if model.scope.sources == (PROXY,) else "given labels"
        kept = f", so the {what} are kept" * (fitted.is_plain and not finding.noise.least_rate)
        note = f"The noise cannot be identified: {why}{kept}. {rows_to_verify(n)}"
        (notes if fitted.has_few_labels else warnings).append(note)
    noise, values, space = finding.noise, model.scope.values, splits[0].observed.space
    reasons = {
        "{} would not say so much about the class if it were noise": values[noise.telling],
        "the features do not single out {}": values[noise.unseen & ~noise.telling],
        "too few rows are labelled {}": np.setdiff1d(label[label != MISSING], values),
    }
    parts = [why.format(_named(own, space)) for why, own in reasons.items() if len(own)]
    if fitted.is_plain and parts and not noise.unseen.all():
        warnings += [f"Some values keep their labels: {'; '.join(parts)}."]
    return notes, warnings


def _named(values: np.ndarray, space: GroupSpace) -> str:
    names = [repr(space.value_names[v] if space.value_names else str(v)) for v in values]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more
