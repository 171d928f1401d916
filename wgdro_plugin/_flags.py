"""The command line: a program's commands, and settings as flags."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from wgdro_plugin._errors import InputError, run_command, unknown_name
from wgdro_plugin._render import text_table
from wgdro_plugin._settings import Job, Setting


def dispatch(
    program: str,
    purposes: Mapping[str, str],
    run: Callable[[str, list[str]], int | None],
    arguments: list[str],
) -> int:
    """The exit status of `run(command, its arguments)`. Without a command, they are listed."""
    command, *rest = arguments or ["--help"]

    def chosen() -> int | None:
        if command in purposes:
            return run(command, rest)
        if command not in ("-h", "--help"):
            raise unknown_name("command", command, purposes)
        listed = text_table((["", *pair] for pair in purposes.items()), n_labels=3)
        print(f"usage: {program} COMMAND [flags]\n\n{listed}\n")
        print(f"`{program} COMMAND --help` lists its flags.")
        return 0

    return run_command(program.split()[-1], chosen)


class Parser(argparse.ArgumentParser):
    """Its errors are one line, and it takes no abbreviations, which a new flag could break.

    Where some settings are `common`, `--help` lists those by job, and `--help_all` the rest too.
    """

    def __init__(
        self, command: str, description: str | None, program: str = "wgdro", **options: Any
    ) -> None:
        name = f"{program} {command}"
        super().__init__(name, description=description, allow_abbrev=False, **options)
        self._jobs = {job: self.add_argument_group(job) for job in Job}
        self._rare: list[argparse.Action] = []
        self._help_all = self.add_argument("--help_all", action="help", help=argparse.SUPPRESS)
        self._lists_all = self._has_common = False

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`")

    def add_settings(self, settings: Iterable[Setting], title: str = "other flags") -> None:
        """`title` heads those that are not common."""
        settings = tuple(settings)
        self._has_common |= any(setting.common for setting in settings)
        others = self.add_argument_group(title) if self._has_common else self
        for setting in settings:
            words = setting.help
            if setting.kind is not bool and isinstance(setting.default, str | int | float):
                words += f" (default: {setting.default})"
            options: dict[str, Any] = {"metavar": "|".join(setting.choices) or None}
            if setting.kind is bool:
                options = {"action": "store_true"}
            elif setting.kind is list:
                options = {"action": "extend", "nargs": "+", "metavar": "NAME"}
            section = self._jobs[setting.common] if setting.common else others
            action = section.add_argument(
                f"--{setting.name}", default=None, help=words.replace("%", "%%"), **options
            )
            if not setting.common:
                self._rare.append(action)

    def format_help(self) -> str:
        if self._has_common and self._rare and not self._lists_all:
            self._help_all.help = "also list the flags that fewer users need"
            for action in self._rare:
                action.help = argparse.SUPPRESS
        return super().format_help()

    @staticmethod
    def refuse(
        given: dict[str, Any], where: str, *, only: Iterable[str] = (), but: Iterable[str] = ()
    ) -> None:
        """Refuse the given flags that are among `only`, or else that are not among `but`."""
        if idle := sorted(set(given) & set(only) if only else set(given) - set(but)):
            raise InputError(f"--{idle[0]} does not apply {where}. Leave it out")

    def given(self, arguments: list[str]) -> dict[str, Any]:
        """The flags that have a value, by name."""
        self._lists_all = "--help_all" in arguments
        found, unknown = self.parse_known_args(arguments)
        if unknown:
            flags = [f"--{name}" for name in vars(found)]
            raise unknown_name("flag", unknown[0].partition("=")[0], flags)
        return {name: value for name, value in vars(found).items() if value is not None}
