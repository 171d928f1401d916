"""Private: `python -m trees`. Flags are checked here, before anything heavy is imported."""

import importlib
import sys
import warnings

from trees._cli.flags import COMMANDS, parse
from wgdro_plugin._flags import dispatch


def main(arguments: list[str]) -> int:
    purposes = {name: command.purpose for name, command in COMMANDS.items()}
    return dispatch("python -m trees", purposes, _run, arguments)


def _run(command: str, arguments: list[str]) -> None:
    config = parse(command, arguments)
    module = importlib.import_module(f"{__name__}.{command}")
    shown = set()

    def show_once(message: Warning | str, *_where: object, **_how: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"trees: warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show_once
        warnings.filterwarnings("ignore", "y is .* only at row")  # the reader names its line
        module.run(config)
