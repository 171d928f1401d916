"""What a text encoder's own sentence-transformers files say about its use."""

from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._hugging_face import model_json
from wgdro_plugin.backbones._preprocessing import TextPreprocessing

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
