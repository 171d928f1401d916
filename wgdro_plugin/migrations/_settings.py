"""Format 1 named neither the settings that the user chose, nor those that it did not have yet."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wgdro_plugin.migrations._steps import Content, step


def _has_images(config: Content) -> bool:
    return "image_size" in config and not config.get("text_column")


def _uses(algorithm: str) -> Callable[[Content], bool]:
    return lambda config: config.get("algorithm") == algorithm


# A setting that a run may lack: the value that does as that run did, and which runs it concerns.
LACKED: dict[str, tuple[Any, Callable[[Content], object]]] = {
    "finetune": (False, lambda config: config.get("text_column")),
    "recipe": ("thesis", lambda config: config.get("finetune")),
    "crop": ("center", _has_images),
    "groups": ("domain", lambda config: config.get("hold_out")),
    "group_adjustment": (0.0, lambda config: "step_size" in config),
    "dfr_scaler": ("val", _uses("DFR")),
    "arl_warm_up": (0.0, _uses("ARL")),
}
# Defaults that have changed since. A run that holds one is taken not to have named the setting.
OLD_DEFAULTS: dict[str, Any] = {
    "noise_model": "constant",
    "augment": "crop_flip",
    "dfr_subsets": 10,
    "w2d_rho": 1 / 3,
    "w2d_kappa": 0.2,
    "w2d_muted_features": 1 / 3,
    "w2d_muted_rows": 1 / 3,
}


@step("summary")
def complete(run: Content, path: Path) -> None:
    """Gives `run` today's `config`, the names of the `chosen` settings, and its `revisions`."""
    config = run.get("config", {})
    defaults = dict(OLD_DEFAULTS)
    if config.get("hold_out"):
        defaults["selection"] = "average"
    elif config.get("group_estimator") not in (None, "em", "xrm"):
        defaults["selection"] = "observed"
    run["chosen"] = [k for k, v in config.items() if v is not None and v != defaults.get(k)]
    has_no_average = config.get("algorithm") == "LfF" and "lff_average" not in config
    run["revisions"] = {"LfF": 0} if has_no_average else {}
    for name, (value, concerns) in LACKED.items():
        if name not in config and concerns(config):
            config[name] = value


@step("config")
def complete_the_record(run: Content, path: Path) -> None:
    run["version"] = "0.1.0"
    _complete_with_name(run, path)


@step("sweep")
def complete_each_run(sweep: Content, path: Path) -> None:
    summary = next(path.parent.glob("runs/*/summary.json"), None)
    is_first = summary is not None and b'"report":' not in summary.read_bytes()
    for run in sweep["runs"]:
        _complete_with_name(run, path)
        run["superseded"] = list(_FIRST_SWEEPS) if is_first else []


def _complete_with_name(run: Content, path: Path) -> None:
    run["named_by"] = {k: v for k, v in run["config"].items() if v != _UNNAMED.get(k, ...)}
    complete(run, path)


# What the first sweeps drew from other ranges, or their presets set otherwise.
_FIRST_SWEEPS = (
    *("lr", "step_size", "group_adjustment", "backbone", "crop"),
    *(name for name in OLD_DEFAULTS if name.startswith("w2d_")),
)
# Values that did not count in the name of a sweep's run.
_UNNAMED = {
    "model": "linear",
    "recipe": "thesis",
    "pixel_scale": "backbone",
    "dfr_scaler": "val",
    "arl_warm_up": 0.0,
    "lff_average": None,
    "group_adjustment": 0.0,
    "crop": "center",
}
