"""What a report knows of the scored rows' true groups, and on what basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import Observed, one_hot
from wgdro_plugin.groups._by_group import chosen_rows, without_chosen_labels
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import estimate_figures, noise_remark
from wgdro_plugin.reports._checked import FEWEST_CHECKED, Sample, Scored
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._tally import Outcomes, Tally


@dataclass(frozen=True)
class Grouping:
    scored: Scored
    basis: str  # as in `GroupReport`
    tally: Tally
    as_labeled: Tally
    estimate: GroupEstimate | None = None
    belief: Belief | None = None  # where `tally` comes from the model of the labels
    n_checked: int = 0

    @classmethod
    def given(cls, observed: Observed, predictions: np.ndarray) -> "Grouping":
        """The labels count as true."""
        scored = Scored(observed, predictions)
        tally = Belief.as_labeled(without_chosen_labels(observed)).given(observed, scored.outcomes)
        return cls(scored, "given", tally, tally)

    @classmethod
    def of(
        cls,
        observed: Observed,
        predictions: np.ndarray,
        denoised: tuple[GroupEstimate, Belief] | None,
        others: Sequence[Scored] = (),
        trusts_labels: bool = True,  # where nothing can show their mistakes
    ) -> "Grouping":
        """By checked rows, also those of `others`; or else by the model of the labels, if any."""
        estimate, belief = denoised or (None, None)
        scored = Scored(observed, predictions, belief.guess if belief else None)
        if (sample := Sample(scored, others)).n_checked >= FEWEST_CHECKED:
            tally, labels = sample.tally(), one_hot(scored.label, observed.space.n_attributes)
            labeled = Belief(labels).given(observed, scored.outcomes)
            estimate = sample.with_noise_rate(estimate, tally)
            return cls(scored, "checked", tally, labeled, estimate, n_checked=sample.n_checked)
        plain = cls.given(observed, predictions)
        if (observed.sources.verified != MISSING).all():
            return plain
        if belief is None:
            is_given = trusts_labels and not sample.n_checked
            return plain if is_given else replace(plain, basis="unknown")
        basis = "unknown" if np.isnan(belief.rate_error) else "denoised"
        tally = belief.given(observed, scored.outcomes)
        return cls(scored, basis, tally, plain.tally, estimate, belief)

    def beside(self, other: Outcomes) -> Tally:
        """For a comparison with another model, whose outcomes also tell about the groups."""
        if self.belief is None:
            return self.tally
        return self.belief.given(self.scored.observed, self.scored.outcomes.crossed(other))

    @property
    def note(self) -> str:
        if self.estimate is not None:
            return noise_remark(estimate_figures(self.estimate))
        if self.basis == "unknown":
            return f"Correcting the labels needs features, or {FEWEST_CHECKED} checked rows."
        observed, note = self.scored.observed, "The attribute labels are taken as true."
        if observed.space.n_attributes == 1 and observed.labeled.all():
            return ""  # there is no attribute
        if n_unlabeled := (~observed.labeled).sum():
            note += f" {n_unlabeled:,} rows without one are in no group."
        if n_chosen := chosen_rows(observed).sum():
            note += f" Nor are the {n_chosen:,} that were chosen for labelling: they are no sample."
        return note


def check_rate_is_open(observed: Observed, noise_rate: float | None) -> None:
    if noise_rate is not None and observed.sources.is_checked.sum() >= FEWEST_CHECKED:
        raise InputError("the checked rows measure the noise rate. Leave out noise_rate")
