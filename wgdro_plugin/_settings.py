"""Named settings, each stated once with its default, its valid values and where it applies."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from numbers import Integral, Real
from typing import Any, Generic, Self, TypeVar, cast, overload

from wgdro_plugin._errors import InputError, unknown_name

Config = dict[str, Any]
_Value = TypeVar("_Value", covariant=True)
_Options = TypeVar("_Options")


class Job(StrEnum):
    """The headings of `--help`, in order."""

    DATA = "the data"
    PREDICTIONS = "the predictions"
    QUESTIONS = "the rows to label"
    GROUPS = "the groups"
    SPLITS = "the splits"
    INPUTS = "images, text and time series"
    MODEL = "the model"


@dataclass(frozen=True)
class Condition:
    """When a setting has an effect. `words` completes "applies only ..."."""

    words: str
    holds: Callable[[Config], object]


@dataclass(frozen=True)
class Setting(Generic[_Value]):
    """A flag and a hyperparameter. As a class attribute, it reads the instance's `config`.

    Parameters
    ----------
    name
        The flag is ``--name``, and the value is in ``self.config[name]``.
    kind
        bool, int, float, str, or list (of str). A bool is a flag that turns something on.
    default
        A value, or a function of the settings before this one.
    help
        The flag's line of help.
    choices, within
        The valid values, as names or as an interval such as "[0, 1)".
    search
        Draws a value from a NumPy RandomState, for a random search.

    Examples
    --------
    >>> from wgdro_plugin.extend import Setting
    >>> gamma = Setting("focal_gamma", float, 2.0, "how much easy rows fade", within="[0, 5]")
    >>> gamma.parse("1.5")
    1.5
    """

    name: str
    kind: type[_Value]  # bool, int, float, str, or list (of str)
    default: Any  # a value, or a function of the settings before this one
    help: str
    choices: tuple[str, ...] = ()
    within: str = ""  # an interval such as "[0, 1)"
    only: Condition | None = None
    normalize: Callable[[Any], Any] | None = None
    search: Callable[[Any], Any] | None = None  # draws a value from a numpy RandomState
    common: Job | None = None  # most users need it for this job; else only --help_all lists it

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> _Value: ...

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self.of(instance.config)

    def of(self, config: Mapping[str, Any]) -> _Value:
        """Its value in `config`, or None where it does not apply."""
        return cast(_Value, config.get(self.name))

    def default_in(self, config: Config) -> Any:
        return self.default(config) if callable(self.default) else self.default

    def applies_in(self, config: Config) -> bool:
        return self.only is None or bool(self.only.holds(config))

    def parse(self, value: Any) -> Any:
        """`value`, which may be text from a command line, as a checked plain JSON value."""
        if self.kind in (int, float):
            value = self._number(value)
        elif self.kind is list:
            names = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(name, str) or type(name) is int for name in names):
                raise InputError(f"{self.name} must be a name or a list of names, not {value!r}")
            value = [str(name) for name in names]  # a domain may be a number
        elif not isinstance(value, self.kind):
            wanted = "true or false" if self.kind is bool else "text"
            raise InputError(f"{self.name} must be {wanted}, not {value!r}")
        if self.choices:
            spellings = {str(choice).casefold(): choice for choice in self.choices}
            if str(value).casefold() not in spellings:
                raise unknown_name(self.name, value, self.choices)
            value = spellings[str(value).casefold()]
        return self.normalize(value) if self.normalize else value

    def _number(self, value: Any) -> float:
        accepted = (str, Integral) if self.kind is int else (str, Real)
        try:
            usable = isinstance(value, accepted) and not isinstance(value, bool)
            number = (int if self.kind is int else float)(value) if usable else math.nan
        except ValueError:
            number = math.nan
        if not _is_within(number, self.within or "(-inf, inf)"):
            wanted = "a whole number" if self.kind is int else "a number"
            where = f" in {self.within}" if self.within else ""
            raise InputError(f"{self.name} must be {wanted}{where}, not {value!r}")
        return number


SEED = Setting(
    "seed",
    int,
    0,
    "fixes the splits, training and any simulated noise",
    within="[0, 4294967295]",
    common=Job.SPLITS,
)


def _is_within(number: float, interval: str) -> bool:
    low, high = (float(end) for end in interval[1:-1].split(","))
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    return above and below


def resolve(
    settings: Iterable[Setting],
    given: Mapping[str, Any],
    context: Mapping[str, Any] | None = None,
    *,
    drop_unused: bool = False,
) -> Config:
    """`context` plus every setting that applies, checked, with defaults for those not given.

    A given setting that would have no effect is refused, unless `drop_unused`.
    """
    config = dict(context or {})
    for setting in settings:
        value = given.get(setting.name)
        if setting.applies_in(config):
            config[setting.name] = (
                setting.default_in(config) if value is None else setting.parse(value)
            )
        elif value is not None and value is not False and setting.only and not drop_unused:
            raise InputError(f"{setting.name} applies only {setting.only.words}. Leave it out")
    return config


def typed(options: type[_Options], config: Mapping[str, Any]) -> _Options:
    """A stage's dataclass of settings. One that does not apply keeps the field's default."""
    names = (field.name for field in fields(options))  # type: ignore[arg-type]
    return options(**{name: config[name] for name in names if config.get(name) is not None})


def settings_by_choice(name: str, theirs: Mapping[str, Iterable[Setting]]) -> tuple[Setting, ...]:
    """The settings of each choice of the setting `name`, each applying only under its choices."""

    def scoped(setting: Setting) -> Setting:
        owners = [choice for choice, own in theirs.items() if setting in own]
        words = f"with {name} {' or '.join(owners)}"

        def holds(config: Config) -> bool:
            return str(config[name]).partition(":")[0] in owners and setting.applies_in(config)

        further = f", {setting.only.words}" if setting.only else ""
        return replace(setting, only=Condition(words + further, holds))

    distinct = {id(setting): setting for own in theirs.values() for setting in own}.values()
    check_names(f"a {name}", distinct)
    return tuple(map(scoped, distinct))


def check_names(owner: str, settings: Iterable[Setting], taken: Iterable[str] = ()) -> None:
    taken = set(taken)
    for setting in settings:
        if setting.name in taken:
            raise InputError(f"the setting {setting.name} of {owner} has a name in use. Rename it")
        taken.add(setting.name)
