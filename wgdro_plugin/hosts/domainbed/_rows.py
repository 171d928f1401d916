"""Examples by row number, as the host's environments."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.hosts.domainbed._draws import Draws, batches

_ROWS_PER_BATCH = 64  # as in the host's evaluation


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of `source`, which gives an (x, y) pair for a row number."""

    source: Any
    rows: np.ndarray
    draws: Draws | None = None  # for training rows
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


@torch.no_grad()
def outputs(
    function: Callable[[Tensor], Tensor], examples: Rows, device: Any, n_workers: int
) -> np.ndarray:
    """`function` of every example, in the order of `examples`."""
    # Batches are mixed, because some of the host's algorithms predict from a batch's statistics.
    order = np.random.default_rng(0).permutation(len(examples))
    parts = np.split(examples.rows[order], range(_ROWS_PER_BATCH, len(order), _ROWS_PER_BATCH))
    read = batches(examples.source, parts, n_workers)
    found = [function(next(read)[1].to(device)).cpu() for _ in progress_bar(parts, "reading")]
    return torch.cat(found).numpy()[np.argsort(order)]
