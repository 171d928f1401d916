"""Models from Hugging Face or a folder, and the use that their sentence-transformers files state.

No code is fetched, and none of theirs is run.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin.backbones._preprocessing import TextPreprocessing
from wgdro_plugin.tables import warn_once

# The switches of older pooling files, in the order in which their results are joined.
_POOLING_SWITCHES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_USUAL_TOKENS = 512
_UNSTATED = 10**9  # a tokenizer without a limit saves a huge one


def load(kind: str, name: str) -> Any:
    """`kind` is a class of transformers, such as AutoTokenizer. Weights come in float32."""
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            f"{name} needs the transformers package. Run: pip install transformers"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # A model's config.json may ask for half precision, or for attention by a kernel on the Hub.
    overrides = {"dtype": "float32", "attn_implementation": None} if "Model" in kind else {}
    try:
        with _no_hub_kernels():
            loader = getattr(transformers, kind)
            return loader.from_pretrained(name, trust_remote_code=False, **overrides)
    except Exception as error:  # transformers and the hub raise many kinds
        if isinstance(error, ImportError) and not overrides:
            raise InputError(
                f"{name} needs more packages. Run: pip install sentencepiece protobuf"
            ) from error
        raise unavailable_backbone(name, error) from error


@contextmanager
def _no_hub_kernels() -> Iterator[None]:
    """The variable stops most downloads. RWKV, YOSO and MRA call `get_kernel` regardless."""

    def refuse(kernel: str, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"it needs the code of {kernel}, and wgdro runs no downloaded code.")

    os.environ["USE_HUB_KERNELS"] = "NO"  # it stays: some layers look for a kernel when they run
    with patch("transformers.integrations.hub_kernels.get_kernel", refuse, create=True):
        yield


def model_file(name: str, file: str) -> Path | None:
    """None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    import huggingface_hub as hub

    try:
        if known := hub.try_to_load_from_cache(name, file):  # its path, or that there is none
            return Path(known) if isinstance(known, str) else None
        return Path(hub.hf_hub_download(name, file))
    except hub.errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status != 404 and hub.try_to_load_from_cache(name, "config.json"):  # else `load` fails
            warn_once(f"Hugging Face cannot be reached, so {name} is read without any {file}")
        return None
    except hub.errors.EntryNotFoundError:
        return None
    except Exception as error:  # the hub raises many kinds
        raise unavailable_backbone(name, error) from error


def model_json(name: str, file: str) -> Any:
    """Empty if the model has no such file."""
    path = model_file(name, file)
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise InputError(f"{path} is no valid JSON: {error}. Restore the file") from error


def stated_preprocessing(name: str) -> TextPreprocessing:
    """A model without such files is pooled by the mean, over pieces of at most 512 tokens."""
    modules = model_json(name, "modules.json")
    if not modules:
        return TextPreprocessing(name, min(_token_limit(name), _USUAL_TOKENS))
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}:
        raise InputError(
            f"{name} has the modules {', '.join(kinds)}, and wgdro reads a Transformer, a Pooling "
            "and then Dense or Normalize. Choose another backbone, or give a features file"
        )
    encoder = model_json(name, "sentence_bert_config.json")
    pooling = model_json(name, f"{modules[1]['path']}/config.json")
    usage = model_json(name, "config_sentence_transformers.json")
    prompt = (usage.get("prompts") or {}).get(usage.get("default_prompt_name"), "")
    if prompt and not pooling.get("include_prompt", True):
        raise InputError(
            f"{name} leaves its prompt out of the pooling, which wgdro cannot. "
            "Choose another backbone, or give a features file"
        )
    return TextPreprocessing(
        name,
        max_tokens=encoder.get("max_seq_length") or _token_limit(name),
        lower_case=bool(encoder.get("do_lower_case")),
        prompt=prompt,
        pooling=_pooling_modes(name, pooling),
        layers=tuple(
            "normalize" if kind == "Normalize" else module["path"]
            for kind, module in zip(kinds[2:], modules[2:], strict=True)
        ),
        dimensions=usage.get("truncate_dim"),
    )


def _pooling_modes(name: str, pooling: dict[str, Any]) -> tuple[str, ...]:
    switched = [
        mode for key, mode in _POOLING_SWITCHES.items() if pooling.get(f"pooling_mode_{key}")
    ]
    stated = pooling.get("pooling_mode") or switched or "mean"
    modes = (stated,) if isinstance(stated, str) else tuple(stated)
    if not pooling or set(modes) - set(_POOLING_SWITCHES.values()):
        raise InputError(
            f"{name} lists a Pooling module, whose config.json is missing or names an unknown "
            "mode. Restore the file, or choose another backbone"
        )
    return modes


def _token_limit(name: str) -> int:
    tokens = model_json(name, "tokenizer_config.json").get("model_max_length") or _UNSTATED
    positions = model_json(name, "config.json").get("max_position_embeddings") or -1
    limit = int(tokens) if tokens < _UNSTATED else _USUAL_TOKENS
    return min(limit, positions) if positions > 0 else limit
