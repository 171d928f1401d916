"""A Hugging Face encoder, its pooling and any later layers, as a featurizer that can be trained."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._hugging_face import model_file, model_json
from wgdro_plugin.backbones._preprocessing import TextPreprocessing

_PIECES_PER_CPU_PASS = 12  # there padding costs as much as words
_TOKENS_PER_PASS = 64 * 512


class TextNetwork(nn.Module):
    """Takes (n, tokens, 2): each token's number, and a mark.

    A long text is a row of pieces that are encoded apart. The mark is 1 in its first piece, 2 in
    the next, then 1 again, and so on; it is 0 in the padding at the end.
    """

    def __init__(self, encoder: Any, stated: TextPreprocessing) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, stated.pooling
        self.pooled_width = encoder.config.hidden_size * len(stated.pooling)
        layers = [
            _Normalize() if n == "normalize" else _Dense(stated.backbone, n) for n in stated.layers
        ]
        self.after_pooling = nn.Sequential(*layers)
        with torch.no_grad():
            width = self.after_pooling(torch.zeros(1, self.pooled_width)).shape[1]
        self.num_features = min(width, stated.dimensions or width)

    def states(self, pieces: Tensor) -> Tensor:
        numbers, marks = pieces.unbind(-1)
        return self.encoder(input_ids=numbers, attention_mask=marks.sign()).last_hidden_state

    def forward(self, tokens: Tensor) -> Tensor:
        return self.features(tokens, self.states)

    def features(self, x: Tensor, states: Callable[[Tensor], Tensor]) -> Tensor:
        """Each piece's `states` are pooled, and a text is the mean of its pieces, by length."""
        pool = partial(self.pooled, states=states)
        # Long texts would keep the activations of every piece. They are computed again instead.
        recomputes = torch.is_grad_enabled() and bool((x[..., -1] == 2).any())
        lengths = (x[..., -1] > 0).sum(1)
        pooled = torch.zeros(len(x), self.pooled_width, device=x.device)
        for pieces, places in passes(x):
            rows = places[:, 0] // x.shape[1]
            shares = (pieces[..., -1] > 0).sum(1) / lengths[rows]
            found = checkpoint(pool, pieces, use_reentrant=False) if recomputes else pool(pieces)
            pooled = pooled.index_add(0, rows, found * shares[:, None])
        return self.from_pooled(pooled)

    def pooled(self, pieces: Tensor, states: Callable[[Tensor], Tensor]) -> Tensor:
        found, mask = states(pieces).float(), (pieces[..., -1:] > 0).float()
        return torch.cat([_pooled(mode, found, mask) for mode in self.pooling], 1)

    def from_pooled(self, pooled: Tensor) -> Tensor:
        return self.after_pooling(pooled)[:, : self.num_features]


def passes(x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Padded batches of pieces of like length, and each token's place among all tokens of `x`."""
    marks = x[..., -1].long()
    # Neighbours differ in this number where a piece or a text ends.
    runs = marks + 3 * torch.arange(len(x), device=x.device)[:, None]
    runs, lengths = runs.flatten().unique_consecutive(return_counts=True)
    starts, lengths = (lengths.cumsum(0) - lengths)[runs % 3 > 0], lengths[runs % 3 > 0]
    if not len(lengths):
        return
    per_pass = max(_TOKENS_PER_PASS // int(lengths.max()), 1)
    per_pass = per_pass if x.is_cuda else min(per_pass, _PIECES_PER_CPU_PASS)
    for chosen in lengths.argsort(stable=True).split(per_pass):
        steps = torch.arange(int(lengths[chosen].max()), device=x.device)
        is_token = steps < lengths[chosen, None]
        places = starts[chosen, None] + steps * is_token
        yield x.flatten(0, 1)[places] * is_token[..., None], places


def _pooled(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """By sentence-transformers' names. `mask` is (pieces, tokens, 1)."""
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(states.shape[0]), mask.sum((1, 2)).long() - 1]
    if mode == "max":
        return states.masked_fill(mask == 0, -torch.inf).amax(1)
    weights = mask * mask.cumsum(1) if mode == "weightedmean" else mask
    total = weights.sum(1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class _Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x)


class _Dense(nn.Module):
    """sentence-transformers' module of this name, from its folder in the model."""

    def __init__(self, name: str, folder: str) -> None:
        from safetensors.torch import load_file

        super().__init__()
        stated = model_json(name, f"{folder}/config.json")
        try:
            sizes = stated["in_features"], stated["out_features"]
            self.linear = nn.Linear(*sizes, bias=stated.get("bias", True))
            activation = stated.get("activation_function", "Tanh").rpartition(".")[2]
            self.activation = getattr(nn, activation)()
            self.residual: nn.Module | None = None
            if stated.get("use_residual"):
                self.residual = nn.Linear(*sizes, False) if sizes[0] != sizes[1] else nn.Identity()
            if path := model_file(name, f"{folder}/model.safetensors"):
                self.load_state_dict(load_file(path))
            else:
                path = model_file(name, f"{folder}/pytorch_model.bin")
                self.load_state_dict(torch.load(path or "", "cpu", weights_only=True))
        except Exception as error:  # torch and safetensors each have several kinds
            raise InputError(
                f"cannot load the layer {folder} of {name}. Restore its config.json and weights"
            ) from error

    def forward(self, x: Tensor) -> Tensor:
        out = self.activation(self.linear(x))
        return out if self.residual is None else out + self.residual(x)
