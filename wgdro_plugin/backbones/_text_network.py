"""A Hugging Face encoder as a featurizer that can be trained."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_TEXTS_PER_PASS = 12  # on a processor, where padding costs as much as words


class TextNetwork(nn.Module):
    """Takes (n, tokens, 2): each token's number, and 0 where it is padding."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder, self.num_features = encoder, encoder.config.hidden_size

    def states(self, tokens: Tensor) -> Tensor:
        numbers, mask = tokens.unbind(-1)
        return self.encoder(input_ids=numbers, attention_mask=mask).last_hidden_state

    def forward(self, tokens: Tensor) -> Tensor:
        return self.pooled(tokens, self.states)

    @staticmethod
    def pooled(x: Tensor, states: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean of `states` over each text's tokens. The last channel of `x` is the mask."""
        ends = (x[..., -1].long() * torch.arange(1, x.shape[1] + 1, device=x.device)).amax(1)
        order, means = ends.argsort(stable=True), []
        for rows in order.split(len(x) if x.is_cuda else _TEXTS_PER_PASS):
            part = x[rows, : max(int(ends[rows].max()), 1)]
            mask = part[..., -1:]
            means.append((states(part).float() * mask).sum(1) / mask.sum(1).clamp(min=1))
        return torch.cat(means)[order.argsort()]
