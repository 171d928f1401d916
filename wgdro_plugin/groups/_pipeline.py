"""The one way from splits to memberships, a selection rule and the noise report.

Every front end calls `find_groups`. Importing this loads no torch.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._options import by_domain, is_image_folder
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.noise._simulation import simulates_groups
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._estimators import ESTIMATORS, estimate_memberships, hardened, likeliest
from wgdro_plugin.groups._report import estimate_figures
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.groups.estimators._base import GroupEstimator
from wgdro_plugin.groups.label_model._denoised import Denoised


class UsesGroups(Protocol):
    """What this stage asks of an algorithm's class."""

    name: ClassVar[str]
    fits_on_validation: ClassVar[bool]

    @classmethod
    def estimator(cls, config: Config) -> str: ...

    @classmethod
    def selection(cls, config: Config) -> str: ...


def estimator_for(config: Config, algorithm: type[UsesGroups] | None) -> type[GroupEstimator]:
    """Without an algorithm of ours, the setting group_estimator names it."""
    name = algorithm.estimator(config) if algorithm else config.get("group_estimator") or "none"
    return ESTIMATORS.named(name)


def default_rule(config: Config, algorithm: type[UsesGroups] | None) -> str:
    if by_domain(config):
        return "average"
    return algorithm.selection(config) if algorithm else estimator_for(config, None).selection


def check_has_attribute(
    name: str, values: list[str], config: Config, algorithm: type[UsesGroups] | None = None
) -> None:
    """Refuse data without an attribute, where the run would use one."""
    if values:
        return
    if simulates_groups(config) or config.get("test_groups") == "denoised":
        raise InputError(
            f"{name} has no attribute to corrupt, hide or denoise. Give --attribute COLUMN"
        )
    reads_labels = estimator_for(config, algorithm).reads_labels and not config.get("memberships")
    if reads_labels or (algorithm and algorithm.fits_on_validation):
        if is_image_folder(config.get("data") or ""):
            ways = "Add --algorithm XRM to find groups without one, or --algorithm ERM for a plain "
            raise InputError(
                f"{algorithm.name if algorithm else 'an audit'} needs an attribute, such as the "
                "background, and none is named. "
                + (f"{ways}model. Or label" if algorithm else "Label")
                + " 100 images with `wgdro label` and add --labels, or give --attribute with a "
                f"column of {Path(config['data'], 'metadata.csv')}, whose column file_name names "
                "the images"
            )
        raise InputError(
            f"{algorithm.name if algorithm else 'an audit'} needs an attribute, and the data "
            "has none. Give --attribute COLUMN (in a features file, the array 'attribute')"
            + ", or --labels with the answers to `wgdro label`"
            + (", or choose an algorithm that needs none, such as XRM or ERM" if algorithm else "")
        )


def find_groups(
    train: Split,
    val: Split | None,
    config: Config,
    algorithm: type[UsesGroups] | None = None,
    supplied: np.ndarray | None = None,
) -> "Groups":
    """`supplied` memberships of the training rows take the estimator's place."""
    estimate, denoised = GroupEstimate(memberships=np.empty(0)), None
    if supplied is None:
        name = estimator_for(config, algorithm).name
        estimate, denoised = estimate_memberships(name, train, config, val)
    else:
        estimate = replace(estimate, memberships=supplied)
    if config.get("hard_assignments"):
        estimate = replace(estimate, memberships=hardened(estimate.memberships))
    rule = config.get("selection") or default_rule(config, algorithm)
    if rule == "inferred" and estimate._inferred is None:
        raise InputError("selection inferred needs XRM's groups. Choose XRM, or another selection")
    return Groups(train, val, estimate, denoised, rule, config["seed"])


def denoise(train: Split, val: Split | None, config: Config) -> Denoised:
    """The model of the labels alone, for what trains nothing: an audit or a report."""
    stated = {name: config.get(name) for name in ("seed", "noise_model", "noise_rate")}
    return find_groups(train, val, stated | {"group_estimator": "em"}).denoised


@dataclass(frozen=True)
class Groups:
    train: Split
    val: Split | None
    estimate: GroupEstimate
    own_fit: Denoised | None  # where the estimator is the model of the labels
    rule: str
    seed: int

    @cached_property
    def denoised(self) -> Denoised:
        return self.own_fit or denoise(self.train, self.val, {"seed": self.seed})

    @cached_property
    def memberships(self) -> np.ndarray:
        """What trains: a row whose class may be wrong weighs less."""
        memberships, fit = self.estimate.memberships, self.own_fit
        return fit.weighted(0, self.train.observed, memberships) if fit else memberships

    @property
    def known_noise_rate(self) -> float | None:
        return estimate_figures(self.estimate)["estimated_noise_rate"]

    @cached_property
    def validation(self) -> Validation:
        """It is computed on demand, because a host may choose by a rule of its own."""
        assert self.val is not None
        train, val = self.train.observed, self.val.observed
        if self.rule == "inferred" and (inferred := self.estimate._inferred):
            return Validation.of(
                self.rule, val, inferred(self.val), self.estimate.memberships.sum(0)
            )
        if self.rule != "denoised":
            return Validation.of(self.rule, val, val.one_hot(), train.one_hot().sum(0))
        memberships = val.space.spread(val.y, self.denoised.beliefs[1].posterior)
        if self.own_fit is None:  # a baseline takes the classes as they are
            return Validation.of(
                self.rule, val, memberships, self.denoised.estimate.memberships.sum(0)
            )
        weighted = self.own_fit.weighted(1, val, memberships)
        return Validation.of(self.rule, val, weighted, self.memberships.sum(0))

    def hold_out(self, share: float) -> tuple[Split, np.ndarray, Split, Validation]:
        """Without `val`: the rows that train, their memberships, the others, and the rule on them.

        Each estimated group is divided, so that the small ones reach both sides. A unit
        stays together.
        """
        whole, memberships = self.train, self.memberships
        kept, held = self.divided(share)
        train, val = (
            whole.held_out(whole.features[rows], whole.observed.take(rows)) for rows in (kept, held)
        )
        groups = memberships if self.rule in ("denoised", "inferred") else whole.observed.one_hot()
        validation = Validation.of(self.rule, val.observed, groups[held], groups[kept].sum(0))
        return train, memberships[kept], val, validation

    def divided(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows that `hold_out` keeps and holds out."""
        strata, units = self.strata
        held = held_out_rows(strata, share, np.random.default_rng(self.seed), units)
        return ~held, held if held.any() else ~held

    @cached_property
    def strata(self) -> tuple[np.ndarray, np.ndarray]:
        """For each training row, its class and likeliest group; and its unit."""
        memberships, y = self.estimate.memberships, self.train.observed.y
        return memberships.argmax(1) + memberships.shape[1] * y, self.train.units

    def hard_labels(self) -> Observed:
        """Each training row's likeliest group, for algorithms that take no memberships."""
        observed, memberships = self.train.observed, self.estimate.memberships
        if memberships.shape[1] != observed.space.n_groups or self.estimate._inferred:
            raise InputError(
                f"this group_estimator finds {memberships.shape[1]} groups of its own, and the "
                f"host's algorithms need the data's {observed.space.n_groups}. Use WGDRO_EM"
            )
        return replace(observed, group=likeliest(memberships), evidence=None)
