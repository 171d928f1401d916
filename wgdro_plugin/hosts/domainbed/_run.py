"""What a dataset, its loaders and an algorithm share, though the host never introduces them."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json
from wgdro_plugin._runtime import SHOW_PROGRESS, default_device, one_thread
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._by_group import UNVERIFIED_GROUPS
from wgdro_plugin.groups._pipeline import Groups, estimator_for, find_groups
from wgdro_plugin.groups._report import estimate_figures
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.hosts._groups import FrozenFeatures, HostOptions, tell_noise_rate
from wgdro_plugin.hosts.domainbed._host import PATCHES, host_module, script_arguments
from wgdro_plugin.hosts.domainbed._hparams import denoises_for_the_host, is_our_algorithm
from wgdro_plugin.hosts.domainbed._rows import Draws, Subset, outputs
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._identity import revisions_of_methods
from wgdro_plugin.training._summary import summary_header


@dataclass(kw_only=True)
class Environments:
    """All that we know of a dataset that we have left as it is."""

    args: Namespace | None  # of the host's script; None in a loop of the user's own
    hparams: Config
    config: Config
    n_steps: int
    sizes: list[int] = field(default_factory=list)  # of the training environments
    labeled: list[bool] = field(default_factory=list)  # whether each is one observed group

    @property
    def protocol(self) -> Config:
        """What the pipeline must know of the data."""
        return {k: self.config[k] for k in ("seed", "groups", "hold_out") if k in self.config}

    def begin(self) -> None:
        for module in PATCHES:  # refuses a host that lacks any part of what we patch
            host_module(module.removeprefix("domainbed."))
        if self.args and "auto_lr" in self.args:
            raise InputError(
                "train_autolr trains again on the validation rows, which wgdro keeps apart. Use "
                "domainbed.scripts.train"
            )
        _latest[:] = [self]


@dataclass(kw_only=True)
class Run(Environments):
    """It holds observed groups only. True ones stay behind `report`."""

    n_workers: int
    draws: Draws
    train: Split
    val: Split
    examples: Callable[[], dict[str, Subset]]  # of "train" and "val", without augmentation
    has_pretrained_features: bool = False  # whether the splits hold the featurizer's outputs
    report: Callable[[Groups, bool], None] = field(init=False)
    """Takes the groups that training uses, and whether they are an estimate of the true ones."""

    def environment_labels(self) -> Observed:
        """The training rows' labels: as observed, or denoised for an algorithm of the host."""
        if denoises_for_the_host(self.config):
            return self.find_groups(self.config).hard_labels()
        observed = self.train.observed
        self.report(
            find_groups(self.train, self.val, self.protocol, None, observed.one_hot()), False
        )
        return observed

    def find_groups(self, config: Config, algorithm: type[Method] | None = None) -> Groups:
        """Estimates them, says what was found, and reports them."""
        estimator, supplied = estimator_for(config, algorithm), None
        if path := typed(HostOptions, config).memberships:
            train = self.examples()["train"]
            supplied = read_memberships(path, train.rows, len(train.source))
        shown = SHOW_PROGRESS.set(True)
        try:
            if estimator.reads_features:
                self._read_features()
            with one_thread():
                groups = find_groups(self.train, self.val, config, algorithm, supplied)
                self.report(groups, estimator.reads_labels and supplied is None)
        finally:
            SHOW_PROGRESS.reset(shown)
        tell_noise_rate(groups, tell)
        return groups

    def save(self, groups: Groups, figures: Config) -> None:
        """summary.json and memberships.npz, beside the host's files."""
        assert self.args is not None
        folder = RunFolder(self.args.output_dir)
        folder.save_groups(groups, groups.validation, rows=self.draws.train_rows)
        name = self.args.algorithm
        algorithm = algorithm_class(name) if is_our_algorithm(name) else None
        denoises = figures.get("test", {}).get("groups_are") in UNVERIFIED_GROUPS
        summary = {
            **summary_header(self.config),
            "revisions": revisions_of_methods(self.config, algorithm, denoises),
            "domainbed": {"args": vars(self.args), "hparams": self.hparams},
            **estimate_figures(groups.estimate),
            **figures,
        }
        write_json(folder.summary_file, summary)

    def _read_features(self) -> None:
        if isinstance(self.train.inputs, np.ndarray) and self.train.inputs.size:
            return
        examples = self.examples()
        shape = tuple(examples["train"][0][0].shape)
        new_network = partial(host_module("networks").Featurizer, shape, self.hparams)
        features = FrozenFeatures(new_network, default_device())
        self.has_pretrained_features = features.pretrained is not None
        raw = "pixels" if len(shape) > 1 else "values"
        what = "pretrained features" if self.has_pretrained_features else raw
        for name, split in (("train", self.train), ("val", self.val)):
            tell(f"reading the {what} of {len(split):,} {name} examples, to estimate their groups")
            split.features = outputs(features, examples[name], self.n_workers)


_latest: list[Environments] = []


def training_arguments() -> Namespace | None:
    return script_arguments(
        *("algorithm", "dataset", "hparams", "holdout_fraction", "output_dir", "steps"),
        *("task", "trial_seed", "uda_holdout_fraction"),
    )


def run_of(hparams: Config) -> Environments | None:
    """The host hands the very same dictionary to the dataset and to the algorithm."""
    return next((run for run in _latest if run.hparams is hparams), None)


def tell(message: str) -> None:
    print(f"wgdro: {message}")
