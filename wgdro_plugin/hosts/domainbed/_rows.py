"""Examples by row number, as the host's environments and as batches."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset, default_collate

from wgdro_plugin._errors import InputError

if TYPE_CHECKING:
    from wgdro_plugin.hosts.domainbed._run import Draws

_ROWS_PER_BATCH = 64  # as in the host's evaluation


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of `source`, which gives an (x, y) pair for a row number."""

    source: Any
    rows: np.ndarray
    draws: "Draws | None" = None  # for training rows
    score: Callable[[Any, Any], float] | None = None
    """Stands in for the host's accuracy; it takes an algorithm and a device."""
    parts: "tuple[Rows, Rows] | None" = None
    """An environment's `out` and `in` parts, whatever split the host asks for."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> tuple[Tensor, Any]:
        return self.source[int(self.rows[position])]

    def validated_on(self, held_out: "Rows") -> "Rows":
        """An environment whose `in` part is these rows."""
        return replace(self, parts=(held_out, self))


def usable_workers(wanted: int) -> int:
    """The host starts this many processes for each of its loaders."""
    return min(wanted, os.cpu_count() or 1)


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


@torch.no_grad()
def outputs(
    function: Callable[[Tensor], Tensor], examples: Rows, device: Any, n_workers: int
) -> np.ndarray:
    """`function` of every example, in the order of `examples`."""
    # Batches are mixed, because some of the host's algorithms predict from a batch's statistics.
    order = np.random.default_rng(0).permutation(len(examples))
    parts = np.split(examples.rows[order], range(_ROWS_PER_BATCH, len(order), _ROWS_PER_BATCH))
    found = [function(x.to(device)).cpu() for _, x, _ in batches(examples.source, parts, n_workers)]
    return torch.cat(found).numpy()[np.argsort(order)]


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
