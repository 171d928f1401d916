"""The training batches of all environments, and the rows that they hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset, default_collate

from wgdro_plugin._errors import InputError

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
        self,
        source: Any,
        own_rows: np.ndarray,
        weights: Tensor | None,
        batch_size: int,
        n_workers: int,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Nothing is drawn before the first step, so the algorithm can set `probabilities`."""
        loader, seed = self.n_loaders, int(torch.randint(2**31, ()))
        self.n_loaders += 1

        def row_batches() -> Iterator[np.ndarray]:
            rows, chances = self.train_rows, self.probabilities
            if chances is None:
                rows = own_rows
                if weights is not None:
                    chances = (weights.double() / weights.double().sum()).numpy()
            rng = np.random.default_rng(seed)
            while True:
                yield from rng.choice(rows, (_BATCHES_DRAWN_AT_ONCE, batch_size), p=chances)

        def pairs() -> Iterator[tuple[Tensor, Tensor]]:
            for self.latest[loader], x, y in batches(source, row_batches(), n_workers):
                self.n_batches += 1
                yield x, y

        return pairs()


def batches(
    source: Any, row_batches: Iterable[np.ndarray], n_workers: int
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """(rows, x, y) for each batch of row numbers."""
    if isinstance(source, TensorDataset):
        for rows in row_batches:
            x, y = source[torch.from_numpy(rows)]
            yield rows, x, y
        return
    reader: Any = _BatchReader(source)
    for batch in DataLoader(reader, batch_size=None, sampler=row_batches, num_workers=n_workers):
        if isinstance(batch, InputError):
            raise batch
        yield batch[0].numpy(), batch[1], batch[2]


@dataclass(frozen=True)
class _BatchReader:
    source: Any

    def __getitem__(self, rows: np.ndarray) -> tuple[np.ndarray, Tensor, Tensor] | InputError:
        try:
            pairs = [self.source[int(row)] for row in rows]
        except InputError as error:  # raised in a worker, it would gain that worker's traceback
            return error
        return (
            rows,
            default_collate([x for x, _ in pairs]),
            torch.tensor([int(y) for _, y in pairs]),
        )
