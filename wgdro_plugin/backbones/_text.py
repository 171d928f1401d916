"""A Hugging Face encoder as a backbone."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import MAX_TEXT_CHARACTERS
from wgdro_plugin._runtime import on_device
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._feature_cache import folder_digest, padded
from wgdro_plugin.backbones._hugging_face import load
from wgdro_plugin.backbones._preprocessing import TextPreprocessing
from wgdro_plugin.backbones._text_network import TextNetwork


class TextBackbone(Backbone[TextPreprocessing]):
    def network(self, pretrained: bool = True) -> TextNetwork:
        model = load("AutoModel", self.preprocessing.backbone)
        has_decoder = model.config.is_encoder_decoder or hasattr(model, "decoder")
        return TextNetwork(model.get_encoder() if has_decoder else model, self.preprocessing)

    def batch(self, items: list[str]) -> Tensor:
        """(n, tokens, 2), as `TextNetwork` takes it."""
        rows = []
        for pieces in self._pieces(items):
            marked = [(token, 1 + i % 2) for i, piece in enumerate(pieces) for token in piece]
            rows.append(np.array(marked or [(0, 0)], np.int64))
        return on_device(torch.from_numpy(padded(rows)))

    def _pieces(self, texts: list[str]) -> list[list[list[int]]]:
        """Each text's tokens in pieces of equal length, each with the prompt and special tokens."""
        stated, tokenizer = self.preprocessing, self._tokenizer
        if stated.long_texts == "truncate":
            limit = min(stated.max_tokens, tokenizer.model_max_length)
            return [[ids] for ids in tokenizer(texts, truncation=True, max_length=limit).input_ids]
        # The prompt comes first, alone, to be measured.
        texts = [stated.prompt.rstrip(), *(stated.prompt + text for text in texts)]
        prompt, *found = tokenizer(
            [t.lower() for t in texts] if stated.lower_case else texts
        ).input_ids
        start, room = len(prompt) - self._n_closing, max(stated.max_tokens - len(prompt), 1)
        pieces = []
        for ids in found:
            end = len(ids) - self._n_closing
            parts = np.array_split(ids[start:end], max(-(-(end - start) // room), 1))
            pieces.append([[*ids[:start], *part.tolist(), *ids[end:]] for part in parts])
        return pieces

    @cached_property
    def _n_closing(self) -> int:
        """The number of special tokens after a text."""
        return (
            self._tokenizer("a", return_special_tokens_mask=True).special_tokens_mask[::-1].index(0)
        )

    @cached_property
    def _tokenizer(self) -> Any:
        return load("AutoTokenizer", self.preprocessing.backbone)

    def _files(self) -> list[str]:
        name, layers = self.preprocessing.backbone, self.preprocessing.layers
        return super()._files() + [folder_digest(str(Path(name, layer))) for layer in layers]

    def is_in_one_piece(self, item: str) -> bool:
        return len(self._pieces([item])[0]) == 1


def check_lengths(texts: np.ndarray) -> None:
    longest = max(texts, key=len, default="")
    if len(longest) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"the text that begins {longest[:40]!r} has {len(longest):,} characters, and the "
            f"limit is {MAX_TEXT_CHARACTERS:,}. Shorten it, or split it into several rows"
        )
