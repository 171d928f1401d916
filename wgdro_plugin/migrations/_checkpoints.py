"""What the first checkpoints lacked."""

import json
from contextlib import suppress
from pathlib import Path

from wgdro_plugin.migrations._steps import Content, step


@step("checkpoint")
def add_the_reading(checkpoint: Content, path: Path) -> None:
    """The flags by which a table was read stood only among the settings."""
    preprocessing = checkpoint["about"]["preprocessing"]
    if "reading" not in preprocessing:
        preprocessing["reading"] = {}
        with suppress(FileNotFoundError):  # an unfinished run reads its table by the command
            config = _config(path.with_name("summary.json"))
            preprocessing["reading"] = {name: config.get(name) for name in ("encoding", "decimal")}


@step("checkpoint")
def add_the_errors_of_jtt(checkpoint: Content, path: Path) -> None:
    """It kept no error set. An empty one fills at the next step, from the same first model."""
    modules = (checkpoint.get("learner") or {}).get("modules", {})
    parts = (name.partition("algorithm.first.") for name in modules)
    prefixes = {prefix for prefix, found, _ in parts if found}
    if prefixes and _config(path.with_name("config.json"))["algorithm"] == "JTT":
        import torch

        for prefix in prefixes:
            modules.setdefault(f"{prefix}algorithm.errors.table", torch.empty(0, 1))


def _config(path: Path) -> Content:
    return json.loads(path.read_bytes())["config"]
