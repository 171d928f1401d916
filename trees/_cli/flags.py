"""The commands and their flags."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from wgdro_plugin._errors import InputError
from wgdro_plugin._flags import Parser
from wgdro_plugin._settings import Condition, Config, Setting, resolve
from wgdro_plugin.tables import READING_SETTINGS, REREADING_SETTINGS

KINDS = ("tree", "forest", "boosting")
REGRETS = ("contrast", "threshold", "threshold_pooled", "invariance", "strict")


def _weight(text: str) -> float | str:
    with suppress(InputError):
        return Setting("regret_weight", float, None, "", within="[0, inf)").parse(text)
    if text.casefold() not in ("cv", "cv_worst"):
        raise InputError(f"regret_weight must be cv_worst, cv or a number, 0 or more, not {text!r}")
    return text.casefold()


def _threads(count: int) -> int:
    if count == 0:
        raise InputError("n_jobs cannot be 0. Give a number of threads, or -1 for every core")
    return count


_SEED = Setting("seed", int, 0, "of every random choice", within="[0, 4294967295]")
_JOBS = Setting("n_jobs", int, None, "threads (default: every core)", normalize=_threads)
_JSON = Setting("json", bool, False, "print one JSON object")
_DROP = Setting("drop", list, (), "columns to leave out")
_FILE = "a table: CSV, Parquet, .xlsx and others"
_PROBLEM = (
    Setting("target", str, None, "the column to predict (required)"),
    Setting("environment", str, None, "the column that names each row's source (required)"),
    Setting(
        "task",
        str,
        None,
        "default: regression for 20 or more numbers that are not class codes",
        choices=("classification", "regression"),
    ),
    Setting("subject", str, None, "the column that names each row's person, kept in one fold"),
    _DROP,
    Setting("as_feature", list, (), "columns to use, though they look like identifiers"),
    *READING_SETTINGS,
)
_LEARNING = (
    Setting("regret", str, "contrast", "the criterion", choices=REGRETS),
    Setting(
        "regret_weight",
        str,
        "cv",
        "the price of regret: a number, cv, or cv_worst to choose it for the worst environment",
        normalize=_weight,
    ),
    Setting(
        "max_depth",
        int,
        None,
        "default: 5 for a tree, no limit in a forest, 3 in boosting",
        within="[1, inf)",
    ),
    Setting(
        "n_estimators",
        int,
        None,
        "default: 100 trees in a forest, 60 rounds of boosting",
        within="[1, 100000]",
        only=Condition(
            "to a forest or boosting",
            lambda c: c.get("model") != "tree" and c.get("models") != ["tree"],
        ),
    ),
    Setting(
        "early_stopping",
        bool,
        False,
        "stop boosting once a held-out tenth of the rows stops improving",
        only=Condition(
            "to boosting",
            lambda c: c.get("model") == "boosting" or "boosting" in c.get("models", ()),
        ),
    ),
    _SEED,
    _JOBS,
)


def _kinds(names: list[str]) -> list[str]:
    chosen = {Setting("model", str, None, "", choices=KINDS).parse(name) for name in names}
    return [kind for kind in KINDS if kind in chosen]


class Command(NamedTuple):
    purpose: str
    positionals: dict[str, str]
    settings: tuple[Setting, ...]


COMMANDS = {
    "evaluate": Command(
        "hold out each environment of a table in turn, beside scikit-learn's models",
        {"file": _FILE},
        (
            *_PROBLEM,
            Setting(
                "models", list, KINDS, "tree, forest, boosting (default: all)", normalize=_kinds
            ),
            *_LEARNING,
            _JSON,
        ),
    ),
    "fit": Command(
        "fit a model to a whole table, and save it",
        {"file": _FILE},
        (
            _PROBLEM[0],
            replace(_PROBLEM[1], help="the column that names each row's source"),
            Setting("output", str, None, "the model file to write, such as model.npz (required)"),
            *_PROBLEM[2:],
            Setting("model", str, "forest", "what to fit", choices=KINDS),
            *_LEARNING,
        ),
    ),
    "predict": Command(
        "apply a saved model to a table",
        {"model": "a file that `fit` wrote", "file": _FILE},
        (
            Setting("output", str, None, "the CSV file to write (required)"),
            Setting("keep", list, (), "columns to copy to the output, such as an identifier"),
            _DROP,
            *REREADING_SETTINGS,
        ),
    ),
}


def parse(name: str, arguments: list[str]) -> Config:
    command = COMMANDS[name]
    parser = Parser(name, command.purpose)
    parser.prog = f"python -m trees {name}"
    for positional, words in command.positionals.items():
        parser.add_argument(positional, help=words)
    parser.add_settings(command.settings)
    given = parser.given(arguments)
    for setting in command.settings:
        if setting.help.endswith("(required)") and setting.name not in given:
            parser.error(f"--{setting.name} is required")
    return resolve(command.settings, given, {key: given[key] for key in command.positionals})
