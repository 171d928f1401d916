"""Private: the `wgdro` command. Each subcommand is a module with `main(arguments)`."""

import importlib
import os
import sys

from wgdro_plugin import __version__
from wgdro_plugin._flags import dispatch

_COMMANDS = {
    "demo": "see noise hurt Group DRO and WGDRO_EM win it back, offline, within a minute",
    "train": "train one model",
    "label": "choose the rows worth labelling, where there is no attribute column",
    "audit": "estimate the noise in group labels and rank the likely mistakes",
    "embed": "turn images or text into a features file",
    "predict": "apply a trained run to new data",
    "export": "write a trained run as one ONNX file",
    "evaluate": "report on any model's predictions by group, through noisy labels",
    "retrain": "train against a slice that evaluate found, and compare with the first model",
    "leaderboard": "gather runs into a WILDS submission and score it",
    "doctor": "check the installation and the hosts",
}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["--version"]:
        print(f"wgdro {__version__}")
        return 0
    return dispatch("wgdro", _COMMANDS, _run, arguments)


def _run(command: str, arguments: list[str]) -> int | None:
    from wgdro_plugin._runtime import SHOW_PROGRESS

    SHOW_PROGRESS.set(True)
    # Arrow's own allocator would keep the memory of the table that it has read from NumPy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    return importlib.import_module(f"{__name__}._{command}").main(arguments)
