"""Our algorithms and settings, as run_expt.py's choices and flags."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, Setting, resolve
from wgdro_plugin.algorithms import ALGORITHMS, algorithm_class
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.data._noise import NOISE_SETTINGS, is_simulated
from wgdro_plugin.data.wilds._catalog import benchmark
from wgdro_plugin.training._config import N_COMPONENTS, RUN_SETTINGS, SEED, TRAINING_SETTINGS

_CORE = {setting.name: setting for setting in (*RUN_SETTINGS, *TRAINING_SETTINGS)}
_SELECTION = replace(
    _CORE["selection"], default=None, only=None, help="choose the epoch by this, not by val_metric"
)
_SHARED = (*NOISE_SETTINGS, _CORE["memberships"], _SELECTION, N_COMPONENTS)


def offered_algorithms(stock: Iterable[str]) -> dict[str, type[Algorithm]]:
    """The host's loop has no place for a refit, and its own names stay its own."""
    taken = {name.casefold() for name in stock}
    classes = {name: algorithm_class(name) for name in ALGORITHMS if name.casefold() not in taken}
    return {name: cls for name, cls in classes.items() if not cls.fits_on_validation}


def offered_settings(algorithms: Iterable[type[Algorithm]]) -> dict[str, Setting]:
    settings = {setting.name: setting for setting in _SHARED}
    for setting in (setting for cls in algorithms for setting in cls.settings):
        choices = (*settings.get(setting.name, setting).choices, *setting.choices)
        settings[setting.name] = replace(setting, choices=tuple(dict.fromkeys(choices)))
    return settings


@dataclass(frozen=True)
class Plan:
    """What a run asks of us."""

    config: Config
    algorithm: type[Algorithm] | None  # None for one of the host's

    @property
    def estimator(self) -> str:
        """The host's algorithms get their groups from the host."""
        return self.algorithm.estimator(self.config) if self.algorithm else "none"

    @property
    def rule(self) -> str | None:
        """None leaves the choice of an epoch to the host's val_metric."""
        return self.config["selection"]


def plan_for(
    host: Namespace, given: dict[str, Any], algorithms: dict[str, type[Algorithm]]
) -> Plan | None:
    """From the host's flags, before its defaults, and ours. None for a stock run."""
    algorithm = algorithms.get(host.algorithm)
    if algorithm is None and not given:
        return None
    own = algorithm.settings if algorithm else ()
    if algorithm and host.group_dro_step_size is not None:
        if "step_size" in given:
            raise InputError("step_size and group_dro_step_size are the same setting. Give one")
        given = given | {"step_size": host.group_dro_step_size}
    for name in given.keys() - {setting.name for setting in (*_SHARED, *own)}:
        takers = [a for a, cls in algorithms.items() if name in (s.name for s in cls.settings)]
        raise InputError(f"{name} applies only to {', '.join(takers)}. Leave it out")
    context = {"algorithm": host.algorithm, "dataset": host.dataset}
    config = resolve(_SHARED, given, context)
    if algorithm is None and not is_simulated(config) and config["selection"] is None:
        _refuse_idle_components(Plan(config, None))
        return None
    has_images = not benchmark(host.dataset).is_text
    config |= {"seed": SEED.parse(host.seed), "finetune": has_images}
    plan = Plan(resolve(own, vars(host) | given, config), algorithm)
    _refuse_conflicts(plan, host, has_images)
    return plan


def complete(plan: Plan, host: Namespace, chose_val_metric: bool) -> None:
    """Settle what depends on the host's defaults, and show our settings in the host's log."""
    reads_groups = host.val_metric == "acc_wg" or (
        host.val_metric == "acc_worst_region" and "region" in host.groupby_fields
    )
    if plan.algorithm and plan.rule is None and reads_groups and not chose_val_metric:
        plan.config["selection"] = plan.algorithm.selection(plan.config)
    if plan.rule:
        host.val_metric, host.val_metric_decreasing = f"selection_{plan.rule}", False
    _refuse_idle_components(plan)
    vars(host).update({k: v for k, v in plan.config.items() if k != "finetune"})


def host_defaults(plan: Plan) -> dict[str, Any]:
    """The entry of one of our algorithms in the host's configs/algorithm.py."""
    return {
        "train_loader": "standard",
        "uniform_over_groups": plan.estimator != "none",
        "eval_loader": "standard",
        "randaugment_n": 2,
    }


def _refuse_idle_components(plan: Plan) -> None:
    config = plan.config
    projects = plan.estimator == "em" or plan.rule == "denoised"
    if config["n_components"] and not projects and config.get("group_model") != "linear":
        raise InputError(
            "n_components applies only where groups are estimated from features. Leave it out"
        )


def _refuse_conflicts(plan: Plan, host: Namespace, has_images: bool) -> None:
    if host.unlabeled_split and (plan.algorithm or plan.config["labeled_fraction"] < 1):
        other = host.algorithm if plan.algorithm else "labeled_fraction"
        raise InputError(f"unlabeled_split does not work with {other}. Leave it out")
    if plan.rule and (host.val_metric or host.val_metric_decreasing):
        raise InputError("selection and val_metric both choose the epoch. Give one of them")
    if plan.config.get("group_model") == "cnn" and not has_images:
        raise InputError("group_model cnn needs images. Choose linear")
    if plan.algorithm is None:
        return
    if host.val_metric_decreasing and not host.val_metric:
        raise InputError("val_metric_decreasing needs val_metric. Name the metric")
    if host.train_loader == "group":
        raise InputError(
            f"{host.algorithm} has no hard groups for the group loader. Leave train_loader out"
        )
    if len(host.device) > 1:
        raise InputError(f"{host.algorithm} trains on one GPU. Give one number as device")
