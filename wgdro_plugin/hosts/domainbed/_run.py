"""What a dataset, its loaders and an algorithm share, though the host never introduces them."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._split import Split
from wgdro_plugin.hosts.domainbed._host import SEAMS, host_module, script_arguments
from wgdro_plugin.hosts.domainbed._rows import Rows, batches

if TYPE_CHECKING:
    from wgdro_plugin.hosts.domainbed._evaluation import Evaluation

_BATCHES_DRAWN_AT_ONCE = 64


@dataclass
class Draws:
    """Draws the training batches of all environments, and remembers their rows."""

    train_rows: np.ndarray  # the training split's rows in the source, in ascending order
    probabilities: np.ndarray | None = None  # once set, every loader draws from the whole split
    n_loaders: int = 0
    n_batches: int = 0
    latest: dict[int, np.ndarray] = field(default_factory=dict)  # by loader

    @property
    def step(self) -> int:
        return self.n_batches // self.n_loaders - 1

    def latest_positions(self) -> np.ndarray:
        """Where this step's examples stand in the training split."""
        return np.searchsorted(self.train_rows, np.concatenate(list(self.latest.values())))

    def stream(
        self, environment: Rows, weights: Tensor | None, batch_size: int, n_workers: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Nothing is drawn before the first step, so the algorithm can set `probabilities`."""
        loader, seed = self.n_loaders, int(torch.randint(2**31, ()))
        self.n_loaders += 1

        def row_batches() -> Iterator[np.ndarray]:
            rows, chances = self.train_rows, self.probabilities
            if chances is None:
                rows = environment.rows
                if weights is not None:
                    chances = (weights.double() / weights.double().sum()).numpy()
            rng = np.random.default_rng(seed)
            while True:
                yield from rng.choice(rows, (_BATCHES_DRAWN_AT_ONCE, batch_size), p=chances)

        def pairs() -> Iterator[tuple[Tensor, Tensor]]:
            for self.latest[loader], x, y in batches(environment.source, row_batches(), n_workers):
                self.n_batches += 1
                yield x, y

        return pairs()


@dataclass(kw_only=True)
class Run:
    """It holds observed groups only. True ones stay with `evaluation`."""

    hparams: Config
    config: Config
    n_steps: int
    n_workers: int
    sizes: list[int]  # of the training environments
    labeled: list[bool]  # for each of them: whether it is one observed group
    draws: Draws | None = None
    splits: dict[str, Split] = field(default_factory=dict)  # "train", and "val" if we select on it
    examples: dict[str, Rows] = field(default_factory=dict)  # the same rows, with their inputs
    evaluation: "Evaluation | None" = None


_latest: list[Run] = []


def training_arguments() -> Namespace | None:
    return script_arguments(
        *("algorithm", "dataset", "hparams", "holdout_fraction", "output_dir", "steps"),
        *("task", "trial_seed", "uda_holdout_fraction"),
    )


def begin(run: Run, args: Namespace | None) -> None:
    for module in SEAMS:  # refuses a host that lacks any part of what we patch
        host_module(module.removeprefix("domainbed."))
    if args and "auto_lr" in args:
        raise InputError(
            "train_autolr trains again on the validation rows, which wgdro keeps apart. Use "
            "domainbed.scripts.train"
        )
    _latest[:] = [run]


def run_of(hparams: Config) -> Run | None:
    """The host hands the very same dictionary to the dataset and to the algorithm."""
    return next((run for run in _latest if run.hparams is hparams), None)


def tell(message: str) -> None:
    print(f"wgdro: {message}")
