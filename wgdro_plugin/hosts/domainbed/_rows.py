"""Examples by row number, as the host's environments, and the batches drawn from them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset, default_collate

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import count_cores, progress_bar

_ROWS_PER_BATCH = 64  # as in the host's evaluation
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
            rows, probabilities = self.train_rows, self.probabilities
            if probabilities is None:
                rows = own_rows
                if weights is not None:
                    probabilities = (weights.double() / weights.double().sum()).numpy()
            rng = np.random.default_rng(seed)
            while True:
                yield from rng.choice(rows, (_BATCHES_DRAWN_AT_ONCE, batch_size), p=probabilities)

        def pairs() -> Iterator[tuple[Tensor, Tensor]]:
            for self.latest[loader], x, y in _batches(source, row_batches(), n_workers):
                self.n_batches += 1
                yield x, y

        return pairs()


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of `source`, which gives an (x, y) pair for a row number."""

    source: Any
    rows: np.ndarray
    draws: Draws | None = None  # for training rows
    score: Callable[[Any, Any], float] | None = None
    """Stands in for the host's accuracy; it takes an algorithm and a device."""
    parts: "tuple[Subset, Subset] | None" = None
    """An environment's `out` and `in` parts, whatever split the host asks for."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> tuple[Tensor, Any]:
        return self.source[int(self.rows[position])]

    def validated_on(self, held_out: "Subset") -> "Subset":
        """An environment whose `in` part is these rows."""
        return replace(self, parts=(held_out, self))


@dataclass(frozen=True)
class Relabeled:
    """The examples of `source`, with the classes `y`."""

    source: Any
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.source[row][0], int(self.y[row])


def usable_workers(wanted: int) -> int:
    """The host starts this many processes for each of its loaders."""
    return min(wanted, count_cores())


def outputs(
    function: Callable[[Tensor], np.ndarray], examples: Subset, n_workers: int
) -> np.ndarray:
    """`function` of every example, in the order of `examples`."""
    # Batches are mixed, because some of the host's algorithms predict from a batch's statistics.
    order = np.random.default_rng(0).permutation(len(examples))
    parts = np.split(examples.rows[order], range(_ROWS_PER_BATCH, len(order), _ROWS_PER_BATCH))
    read = _batches(examples.source, parts, n_workers)
    found = [function(next(read)[1]) for _ in progress_bar(parts, "reading")]
    return np.concatenate(found)[np.argsort(order)]


def _batches(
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
        inputs, classes = default_collate([(x, int(y)) for x, y in pairs])
        return rows, inputs, classes
