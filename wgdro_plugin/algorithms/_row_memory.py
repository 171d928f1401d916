"""What an algorithm remembers of each training row."""

from typing import Any

import torch
from torch import Tensor, nn


class RowMemory(nn.Module):
    """A few numbers a row, NaN until they are written. It grows with the rows that it meets."""

    table: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.empty(0, width))

    def blend(self, rows: Tensor | None, values: Tensor, kept: float) -> Tensor:
        """Keep the share `kept` of what `rows` held, take the rest from `values`, and return that.

        Without `rows`, the batch is all that it knows.
        """
        values = values.detach().to(self.table.dtype)
        if rows is None:
            self.table = values
            return values
        if (lacking := int(rows.max()) + 1 - len(self.table)) > 0:
            self.table = nn.functional.pad(self.table, (0, 0, 0, lacking), value=torch.nan)
        before = self.table[rows]
        blended = torch.where(before.isnan(), values, values.lerp(before, kept))
        self.table[rows] = blended
        return blended

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self.table = self.table.new_empty(state[f"{prefix}table"].shape)
        super()._load_from_state_dict(state, prefix, *rest)
