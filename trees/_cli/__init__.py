"""Private: `python -m trees`. Flags are checked here, before anything heavy is imported."""

import importlib
import sys
import warnings

from trees._cli.flags import COMMANDS, parse
from wgdro_plugin._errors import run_command, unknown_name


def main(arguments: list[str]) -> int:
    command, *rest = arguments or ["--help"]
    return run_command("trees", lambda: _dispatch(command, rest))


def _dispatch(command: str, arguments: list[str]) -> None:
    if command in ("-h", "--help"):
        print("usage: python -m trees COMMAND [flags]\n")
        for name, described in COMMANDS.items():
            print(f"  {name:<11}{described.purpose}")
        print("\n`python -m trees COMMAND --help` lists its flags.")
        return
    if command not in COMMANDS:
        raise unknown_name("command", command, COMMANDS)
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
