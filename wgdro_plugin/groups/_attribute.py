"""The default estimate of one attribute: by the two-stage EM, and from few labels if need be."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._observed import MISSING, Observed, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._curved_probe import CurvedProbe
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._few_labels import FewLabelDenoiser, fit_few_labels
from wgdro_plugin.groups._labeled import modelled_values
from wgdro_plugin.groups._two_stage import fit_two_stage

_FEW_LABELS, _FEW_SHARE = 600, 0.35  # at most so many, and so large a share of the training rows
_MODEL_NOISE = 0.1  # assumed of a zero-shot model's answers, unless more is found
_UNIDENTIFIED = (
    "The noise cannot be identified from them, so the given labels are kept. If you know the rate, "
    "state it as noise_rate."
)
_UNKNOWN: dict[str, Any] = {
    "noise_rate": np.nan,
    "noise_rate_interval": (0.0, 1.0),
    "identifiable": False,
}


def fit_attribute(
    train: Split, val: Split | None, *, seed: int, noise_model: str, noise_rate: float | None
) -> tuple[GroupEstimate, Denoiser]:
    """The training rows' estimate, and the means to denoise other rows."""
    parts = [split.observed for split in (train, val) if split is not None]
    n_labels = sum(int(part.labeled.sum()) for part in parts)
    n_new = sum(int(_new_answers(part).sum()) for part in parts)
    n_guessed = sum(int((_new_answers(part) & ~part.trusted).sum()) for part in parts)
    n_own = int((train.observed.attribute != MISSING).sum())
    identity = np.eye(train.observed.space.n_attributes)
    estimate, judge = GroupEstimate(memberships=np.empty(0), transition=identity), None
    if n_new < n_labels or n_guessed:  # else a person gave every label, and there is no noise
        judged = (train, val) if n_own else (val, None)
        first, second = (split and _uncorrected(split) for split in judged)
        assert first is not None
        estimate, judge = fit_two_stage(
            first, second, seed=seed, noise_model=noise_model, noise_rate=noise_rate
        )
        is_few = n_own <= min(_FEW_LABELS, _FEW_SHARE * len(train)) or n_new > n_labels / 2
        # The estimator for few labels has neither curves nor noise that depends on the input.
        needs_more = noise_model == "instance" or isinstance(judge.probe, CurvedProbe)
        if n_own and (not is_few or (needs_more and not n_new)):
            if train.observed.answers is not None:
                estimate = replace(estimate, memberships=judge.training(train))
            return _with_notes(estimate, _answer_note(parts)), judge
    elif noise_rate is not None or noise_model != "constant":
        raise InputError("confirmed answers are trusted. Leave out noise_rate and noise_model")
    values = modelled_values(np.concatenate([part.attribute for part in parts]))
    assert estimate.transition is not None
    transition = estimate.transition[np.ix_(values, values)]
    if (
        n_guessed > n_labels / 2
        and noise_rate is None
        and not (estimate.noise_rate or 0) >= _MODEL_NOISE
    ):
        transition = symmetric_transition(len(values), _MODEL_NOISE)
        assumed = f"Training assumes that {_MODEL_NOISE:.0%} of them are wrong."
        estimate = replace(estimate, **_UNKNOWN, note=assumed, _warns=False)
    transition = transition / transition.sum(1, keepdims=True)
    denoiser = fit_few_labels(train, val, values, transition, seed)
    if judge is not None and (estimate.noise_rate or 0) > 0 and not denoiser.is_blind:
        kept = np.flatnonzero(np.isin(values, judge.values[list(judge.kept)]))
        denoiser = replace(denoiser, kept=tuple(kept.tolist()))
    estimate = replace(estimate, memberships=denoiser.training(train))
    if estimate.identifiable is False and noise_rate is None and not n_guessed:
        estimate = replace(estimate, note=_UNIDENTIFIED, _warns=False)  # as is usual with so few
    estimate = replace(estimate, _warns=estimate._warns or denoiser.is_blind)
    return _with_notes(estimate, _spread_note(denoiser, n_labels), _answer_note(parts)), denoiser


def _new_answers(observed: Observed) -> np.ndarray:
    answers = observed.answers
    if answers is None:
        return np.zeros(len(observed), bool)
    return answers.asked & (answers.before == MISSING)


def _uncorrected(split: Split) -> Split:
    """Corrections go to the plainest mistakes, and without those the noise would look smaller."""
    if split.observed.answers is None:
        return split
    _ = split.z  # so that the copy shares it
    before = copy(split)
    before.observed = split.observed.uncorrected()
    return before


def _with_notes(estimate: GroupEstimate, *notes: str) -> GroupEstimate:
    return replace(estimate, note=" ".join(filter(None, [*notes, estimate.note])))


def _spread_note(denoiser: FewLabelDenoiser, n_labels: int) -> str:
    if len(denoiser.values) < 2:
        return "Every label has the same value, so the groups are the classes. Label other rows."
    if denoiser.is_blind:
        return (
            f"These {n_labels:,} labels do not show how to read the attribute from the features, "
            "so the groups are little more than the classes, and their figures hide any gap "
            "between them. Label more rows."
        )
    return f"The other rows' groups are estimated from {n_labels:,} labels and the features."


def _answer_note(parts: list[Observed]) -> str:
    n_trusted = n_guessed = n_changed = 0
    for part in parts:
        if (answers := part.answers) is not None:
            n_trusted += answers.trusted.sum()
            n_guessed += (answers.asked & ~answers.trusted).sum()
            n_changed += (part.attribute != part.uncorrected().attribute).sum()
    sentences = {
        f"{n_trusted:,} confirmed answers are trusted.": n_trusted,
        f"{n_changed:,} of them correct a label; the noise rate is that before them.": n_changed,
        f"{n_guessed:,} answers are model-labelled, and count as noisy.": n_guessed,
    }
    return " ".join(sentence for sentence, count in sentences.items() if count)
