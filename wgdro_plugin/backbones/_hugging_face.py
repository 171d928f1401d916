"""Models and files from Hugging Face or a folder. No code is fetched, and none of theirs is run."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin.tables import warn_once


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
