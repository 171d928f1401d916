"""The two-stage EM: memberships from noisy and missing labels, with the noise learned."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.data._observed import Observed, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._identifiability import fit_noise
from wgdro_plugin.groups._instance_noise import fit_instance_noise
from wgdro_plugin.groups._labeled import Labeled
from wgdro_plugin.groups._notes import noise_note

_Report = dict[str, Any]  # fields of GroupEstimate
_POOLED = "Training labels alone could not identify the noise, so validation labels helped."


def fit_two_stage(
    train: Split,
    val: Split | None = None,
    *,
    seed: int,
    noise_model: str = "constant",
    noise_rate: float | None = None,
) -> tuple[GroupEstimate, Denoiser]:
    """The training rows' estimate, and the means to denoise other rows."""
    observed = train.observed
    with _steps_shown() as tick:
        labeled = Labeled.of(train, seed, tick)
        if noise_model == "instance":
            denoiser, report = _instance_noise(labeled, observed)
        else:
            denoiser, report = _constant_noise(labeled, observed, noise_rate)
        if val is not None and noise_rate is None and not report["identifiable"]:
            # Validation labels are often more numerous, or more evenly spread over the groups.
            helped, pooled = _constant_noise(labeled.with_held_out(val), observed, None)
            if pooled["identifiable"] and pooled["transition"].diagonal().min() < 0.95:
                denoiser, report = helped, pooled | {"note": f"{_POOLED} {pooled['note']}".strip()}
    transition = np.eye(observed.space.n_attributes)
    transition[np.ix_(labeled.values, labeled.values)] = report.pop("transition")
    memberships = denoiser.training(train)
    return GroupEstimate(memberships=memberships, transition=transition, **report), denoiser


@contextmanager
def _steps_shown() -> Iterator[Callable[[], object]]:
    steps = (step for step in progress_bar(itertools.count(), "estimating the noise"))
    with closing(steps):
        next(steps)
        yield steps.__next__


def _constant_noise(
    labeled: Labeled, observed: Observed, stated: float | None
) -> tuple[Denoiser, _Report]:
    found = fit_noise(labeled)
    fit, kept = found.fit, tuple(np.flatnonzero(found.unseen | found.telling).tolist())
    rate, (low, high) = _with_contradictions(observed, found.rate, found.interval)
    if stated is None:
        note = noise_note(found, labeled.values, observed)
        report: _Report = {
            "noise_rate": np.nan if found.doubt else rate,
            "noise_rate_interval": (0.0 if found.doubt else low, high),
            "note": note,
            "_warns": bool(note),
        }
    else:
        contradicted = _contradicted_share(observed)
        flips = max(stated - contradicted, 0) / (1 - contradicted or 1)
        fit, kept = labeled.fit_with(symmetric_transition(len(labeled.values), flips)), ()
        disagrees = not found.doubt and not low <= stated <= high
        note = f"; the data point to {rate:.1%}" if disagrees else ""
        report = {"noise_rate": stated, "note": f"The noise rate is used as stated{note}."}
    report |= {"identifiable": not found.doubt, "transition": fit.model.transition}
    return Denoiser(labeled.values, fit.probe, fit.model, kept=kept), report


def _instance_noise(labeled: Labeled, observed: Observed) -> tuple[Denoiser, _Report]:
    denoiser, counts = fit_instance_noise(labeled)
    disputed = 1 - counts.trace() / counts.sum()
    margin = 1.96 * np.sqrt(disputed * (1 - disputed) / counts.sum())
    rate, interval = _with_contradictions(
        observed, disputed, (disputed - margin, disputed + margin)
    )
    counts += np.diag(counts.sum(1) == 0)
    return denoiser, {
        "noise_rate": rate,
        "noise_rate_interval": interval,
        "transition": counts / counts.sum(1, keepdims=True),
        "identifiable": True,
        "note": "The rate is the share of labels that the features dispute, rightly or not.",
    }


def _contradicted_share(observed: Observed) -> float:
    return float(observed.contradicted.sum() / observed.labeled.sum())


def _with_contradictions(
    observed: Observed, flips: float, interval: tuple[float, float]
) -> tuple[float, tuple[float, float]]:
    """The rate and interval of all wrong labels, from those of labels that fit their class."""
    share = _contradicted_share(observed)
    rate = share + (1 - share) * flips
    share_margin = 1.96 * (1 - flips) * np.sqrt(share * (1 - share) / observed.labeled.sum())
    below, above = np.hypot((1 - share) * (np.array(interval) - flips), share_margin)
    return float(rate), (float(max(rate - below, 0)), float(min(rate + above, 1)))
