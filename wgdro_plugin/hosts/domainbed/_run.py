"""What a dataset, its loaders and an algorithm share, though the host never introduces them."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.hosts.domainbed._draws import Draws
from wgdro_plugin.hosts.domainbed._host import SEAMS, host_module, script_arguments
from wgdro_plugin.hosts.domainbed._rows import Rows


@dataclass(kw_only=True)
class Environments:
    """All that we know of a dataset that we have left as it is."""

    hparams: Config
    config: Config
    n_steps: int
    sizes: list[int] = field(default_factory=list)  # of the training environments
    labeled: list[bool] = field(default_factory=list)  # whether each is one observed group

    @property
    def protocol(self) -> Config:
        """What the pipeline must know of the data."""
        return {k: self.config[k] for k in ("seed", "groups", "hold_out") if k in self.config}


@dataclass(kw_only=True)
class Run(Environments):
    """It holds observed groups only. True ones stay behind `report`."""

    n_workers: int
    draws: Draws
    train: Split
    val: Split
    examples: Callable[[], dict[str, Rows]]  # the rows of "train" and "val", without augmentation
    has_pretrained_features: bool = False  # whether the splits hold the featurizer's outputs
    report: Callable[[Groups, bool], None] = field(init=False)
    """Takes the groups that training uses, and whether they are an estimate of the true ones."""


_latest: list[Environments] = []


def training_arguments() -> Namespace | None:
    return script_arguments(
        *("algorithm", "dataset", "hparams", "holdout_fraction", "output_dir", "steps"),
        *("task", "trial_seed", "uda_holdout_fraction"),
    )


def begin(run: Environments, args: Namespace | None) -> None:
    for module in SEAMS:  # refuses a host that lacks any part of what we patch
        host_module(module.removeprefix("domainbed."))
    if args and "auto_lr" in args:
        raise InputError(
            "train_autolr trains again on the validation rows, which wgdro keeps apart. Use "
            "domainbed.scripts.train"
        )
    _latest[:] = [run]


def run_of(hparams: Config) -> Environments | None:
    """The host hands the very same dictionary to the dataset and to the algorithm."""
    return next((run for run in _latest if run.hparams is hparams), None)


def tell(message: str) -> None:
    print(f"wgdro: {message}")
