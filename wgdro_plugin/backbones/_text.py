"""A Hugging Face model as an encoder of text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import default_device, fast_inference, on_device

if TYPE_CHECKING:
    from torch import Tensor, nn

_MOST_TOKENS = 512


def quiet_transformers(user: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            f"{user} needs the transformers package. Run: pip install transformers"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@dataclass(frozen=True)
class TextEncoder:
    name: str

    def load(self) -> tuple[Any, Any]:
        """The tokenizer, and a new copy of the encoder."""
        transformers = quiet_transformers("text")
        try:
            tokenizer, model = (
                kind.from_pretrained(self.name, trust_remote_code=False)
                for kind in (transformers.AutoTokenizer, transformers.AutoModel)
            )
        except Exception as error:  # transformers and the hub raise many kinds
            raise unavailable_backbone(self.name, error) from error
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        return tokenizer, encoder

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        tokenizer, encoder = self.load()
        return tokenizer, encoder.to(default_device()).eval()

    def tokens(self, texts: list[str]) -> "Tensor":
        """(n, tokens, 2): each token's number, and 0 where it is padding."""
        import torch

        tokenizer = self._model[0]
        longest = min(tokenizer.model_max_length, _MOST_TOKENS)
        found = tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        return on_device(torch.stack([found["input_ids"], found["attention_mask"]], -1))

    def network(self) -> "nn.Module":
        from wgdro_plugin.backbones._text_network import TextNetwork

        return TextNetwork(self.load()[1])

    def embed(self, texts: list[str]) -> np.ndarray:
        from wgdro_plugin.backbones._text_network import TextNetwork

        tokens = self.tokens(texts)
        with fast_inference():
            return TextNetwork(self._model[1])(tokens).cpu().numpy()
