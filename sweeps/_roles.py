"""What each setting is in a report: a table, a column, a row, a repeat or a hyperparameter."""

from functools import cache
from typing import Any

from wgdro_plugin._settings import SEED, Config
from wgdro_plugin.data._options import DATA_SETTINGS, splits_by_seed
from wgdro_plugin.data.noise._simulation import noise_settings
from wgdro_plugin.training._config import TRAINING_SETTINGS

TABLE_SETTINGS = (*(setting.name for setting in DATA_SETTINGS), "finetune", "test_groups")
# They change the denoised validation groups, so scores cannot be compared across their values.
_CHANGE_SELECTION = ("noise_rate", "n_components")
_NUMBERS = [s.name for s in TRAINING_SETTINGS if s.kind in (int, float)]  # some default to None


@cache
def column_settings() -> tuple[str, ...]:
    return tuple(setting.name for setting in noise_settings())


def data_config(config: Config) -> Config:
    """The settings on which the loaded dataset depends."""
    seed = SEED.of(config) if splits_by_seed(config) else 0
    return {name: config[name] for name in TABLE_SETTINGS if name in config} | {"seed": seed}


def role_of(name: str, value: Any) -> str:
    if name in TABLE_SETTINGS:
        return "table"
    if name in column_settings():
        return "column"
    if name == "seed":
        return "seed"
    is_number = type(value) in (int, float) or name in _NUMBERS
    return "tuned" if is_number and name not in _CHANGE_SELECTION else "row"


def spelled(value: Any) -> str:
    """A setting's value as a sweep file would have it."""
    if isinstance(value, list):
        return "+".join(map(spelled, value))
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value)
