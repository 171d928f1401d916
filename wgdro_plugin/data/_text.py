"""A Hugging Face model as an encoder of text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import default_device, fast_inference

_MOST_TOKENS = 512


@dataclass(frozen=True)
class TextEncoder:
    name: str

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        try:
            import transformers
        except ImportError as error:
            raise InputError(
                "text needs the transformers package. Run: pip install transformers"
            ) from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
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
        return tokenizer, encoder.to(default_device()).eval()

    def embed(self, texts: list[str]) -> np.ndarray:
        """The mean of the last layer over a text's tokens."""
        tokenizer, model = self._model
        longest = min(tokenizer.model_max_length, _MOST_TOKENS)
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        ).to(default_device())
        with fast_inference():
            states = model(**tokens).last_hidden_state.float()
        mask = tokens["attention_mask"][..., None]
        return ((states * mask).sum(1) / mask.sum(1).clamp(min=1)).cpu().numpy()
