"""The defaults of release 0.1.0, by which the runs and sweeps that it began are continued."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wgdro_plugin._settings import Config, Setting

# Settings that it lacked, and the value that does as it did. None: no value does.
LACKED = {
    "model": "linear",
    "recipe": "thesis",
    "pixel_scale": "backbone",
    "dfr_scaler": "val",
    "arl_warm_up": 0.0,
    "lff_average": None,
    "group_adjustment": 0.0,
    "crop": "center",
}


def _share(random: Any) -> float:
    return random.uniform(0.1, 0.5)


# Its default, and its range for random search.
_CHANGED: dict[str, tuple[float, Callable[[Any], float] | None]] = {
    "dfr_subsets": (10, None),
    "w2d_rho": (1 / 3, _share),
    "w2d_kappa": (0.2, _share),
    "w2d_muted_features": (1 / 3, _share),
    "w2d_muted_rows": (1 / 3, _share),
}


def released_setting(setting: Setting) -> Setting:
    if setting.name in LACKED:
        return replace(setting, only_if_given=True, search=None)
    if setting.name in _CHANGED:
        default, search = _CHANGED[setting.name]
        return replace(setting, default=default, search=search)
    return setting


def without_lacked(config: Config) -> Config:
    """`config` as that release would have stored it."""
    return {k: v for k, v in config.items() if k not in LACKED or v != LACKED[k]}
