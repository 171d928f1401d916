"""Seeded random search. Trial 0 keeps the defaults, as in DomainBed."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweeps._roles import role_of
from sweeps._sweep_file import check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, Setting, resolve
from wgdro_plugin.training._config import all_settings

_TRIALS = Setting("trials", int, 10, "settings tried, the defaults included", within="[1, inf)")
_SEED = Setting("search_seed", int, 0, "fixes the draws", within="[0, 4294967295]")
_OWN = (_TRIALS, _SEED)
_Draw = Callable[[np.random.RandomState], Any]
# Their defaults differ by orders of magnitude between runs, so a factor is drawn: its log10 range.
_AROUND_DEFAULT = {"lr": (-1.0, 0.5), "step_size": (-1.0, 1.0)}


@dataclass(frozen=True)
class Factor:
    """A draw that multiplies each run's own default."""

    value: float

    def of(self, default: float) -> float:
        return _rounded(self.value * default)


def count_trials(search: dict[str, Any] | None) -> int:
    return 1 if search is None else _TRIALS.of(resolve(_OWN, search))


def searched_names(search: dict[str, Any] | None) -> list[str]:
    return [name for name in search or {} if name not in (setting.name for setting in _OWN)]


def drawn_by_default(search: dict[str, Any] | None) -> set[str]:
    """The settings that `search` draws from a range of their own."""
    if search is None:
        return set()
    return {name for name, stated in _ranges(search, all_settings()).items() if stated == "default"}


def _ranges(search: dict[str, Any], settings: dict[str, Setting]) -> dict[str, Any]:
    """Where `search` names no setting, all that have a range of their own are drawn."""
    return {name: search[name] for name in searched_names(search)} or {
        name: "default" for name, s in settings.items() if s.search or name in _AROUND_DEFAULT
    }


def draw_trials(search: dict[str, Any] | None, settings: dict[str, Setting]) -> list[Config]:
    if search is None:
        return [{}]
    check_keys("key of [search]", search, [*(setting.name for setting in _OWN), *settings])
    settings = settings | {name: _around_default(settings[name]) for name in _AROUND_DEFAULT}
    ranges = _ranges(search, settings)
    draws = {name: _draw_of(settings[name], stated) for name, stated in ranges.items()}
    own = resolve(_OWN, search)
    trials: list[Config] = [{}]
    for trial in range(1, _TRIALS.of(own)):
        trials.append({})
        for name, draw in draws.items():
            # A stream each: more trials or more settings leave the earlier draws as they were.
            random = np.random.RandomState([_SEED.of(own), trial, zlib.crc32(name.encode())])
            value = draw(random)
            if not isinstance(value, Factor):
                value = round(value) if settings[name].kind is int else _rounded(value)
            trials[-1][name] = value
    return trials


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _around_default(setting: Setting) -> Setting:
    ends = _AROUND_DEFAULT[setting.name]
    return replace(setting, search=lambda random: Factor(10 ** random.uniform(*ends)))


def _draw_of(setting: Setting, stated: Any) -> _Draw:
    name = setting.name
    if setting.kind not in (int, float) or role_of(name, 0) != "tuned":
        raise InputError(f"{name} is not chosen on validation. List its values under [grid]")
    if stated == "default" and setting.search:
        return setting.search
    if not isinstance(stated, dict) or len(stated) != 1:
        raise InputError(
            f"{name} under [search] needs a range, such as {{ log_uniform = [0.01, 1] }}"
            + (', or "default"' if setting.search else "")
        )
    check_keys(f"range of {name}", stated, ("uniform", "log_uniform", "choice"))
    ((kind, values),) = stated.items()
    if not isinstance(values, list) or not values:
        raise InputError(f"{kind} of {name} must be a list of numbers, not {values!r}")
    values = [setting.parse(value) for value in values]
    if kind == "choice":
        return lambda random: values[random.randint(len(values))]
    if len(values) != 2 or values[0] >= values[1] or (kind == "log_uniform" and values[0] <= 0):
        least = ", both above 0" if kind == "log_uniform" else ""
        raise InputError(f"{kind} of {name} must be [low, high]{least}, not {values}")
    if kind == "uniform":
        return lambda random: random.uniform(*values)
    return lambda random: math.exp(random.uniform(math.log(values[0]), math.log(values[1])))
