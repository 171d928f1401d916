"""The two-stage EM: memberships from noisy and missing labels, with the noise learned."""

from typing import Any

import numpy as np

from wgdro_plugin.data._observed import Observed, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._instance_noise import fit_instance_noise
from wgdro_plugin.groups._labeled import Labeled

_Report = dict[str, Any]  # fields of GroupEstimate
_POOLED = "Training labels alone could not identify the noise, so validation labels helped."
_CURE = "so the given labels are kept. If you know the rate, state it as noise_rate"


def fit_two_stage(
    train: Split,
    val: Split | None = None,
    *,
    seed: int,
    noise_model: str = "constant",
    noise_rate: float | None = None,
) -> tuple[GroupEstimate, Denoiser]:
    """The training rows' estimate, and the means to denoise other rows."""
    observed, labeled = train.observed, Labeled.of(train, seed)
    if noise_model == "instance":
        denoiser, report = _instance_noise(labeled, train)
    else:
        denoiser, report = _constant_noise(labeled, observed, noise_rate)
        if val is not None and noise_rate is None and not report["identifiable"]:
            # Validation labels are often more numerous, or more evenly spread over the groups.
            helped, pooled = _constant_noise(labeled.with_held_out(val), observed, None)
            if pooled["identifiable"] and pooled["transition"].diagonal().min() < 0.95:
                denoiser, report = helped, pooled | {"note": _POOLED}
    transition = np.eye(observed.space.n_attributes)
    transition[np.ix_(labeled.values, labeled.values)] = report.pop("transition")
    memberships = denoiser.training(train)
    return GroupEstimate(memberships=memberships, transition=transition, **report), denoiser


def _constant_noise(
    labeled: Labeled, observed: Observed, stated: float | None
) -> tuple[Denoiser, _Report]:
    probe, fit = labeled.fit_noise()
    model, n_values = fit.model, len(labeled.values)
    rate, (low, high) = _with_contradictions(observed, fit.rate, fit.interval)
    report: _Report = {"noise_rate": rate, "noise_rate_interval": (low, high)}
    if stated is not None:
        contradicted = _contradicted_share(observed)
        flips = max(stated - contradicted, 0) / (1 - contradicted or 1)
        probe, model = labeled.fit_with(symmetric_transition(n_values, flips))
        disagrees = not fit.doubt and not low <= stated <= high
        note = f"; the data point to {rate:.1%}" if disagrees else ""
        report = {"noise_rate": stated, "note": f"The noise rate is used as stated{note}."}
    elif fit.doubt:
        probe, model = labeled.fit_with(np.eye(n_values))
        report = {
            "noise_rate": 0.0,
            "noise_rate_interval": (0.0, high if fit.reveals_attribute else 1.0),
            "note": f"The noise cannot be identified: {fit.doubt}, {_CURE}.",
        }
    report |= {"identifiable": not fit.doubt, "transition": model.transition}
    return Denoiser(labeled.values, probe, model), report


def _instance_noise(labeled: Labeled, train: Split) -> tuple[Denoiser, _Report]:
    denoiser, counts = fit_instance_noise(labeled, train)
    disputed = 1 - counts.trace() / counts.sum()
    margin = 1.96 * np.sqrt(disputed * (1 - disputed) / counts.sum())
    rate, interval = _with_contradictions(
        train.observed, disputed, (disputed - margin, disputed + margin)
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
