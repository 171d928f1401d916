"""Our algorithms and settings, as run_expt.py's choices and flags."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import SEED, Config, Setting, resolve, typed
from wgdro_plugin.algorithms import settings_of
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data.noise._simulation import is_simulated, needs_reference, noise_settings
from wgdro_plugin.data.wilds._catalog import benchmark
from wgdro_plugin.groups._pipeline import default_rule, estimator_for
from wgdro_plugin.hosts._groups import (
    RANDOM_HEAD,
    HostOptions,
    settings_of_stock_algorithms,
    takes_warm_start,
)
from wgdro_plugin.training._config import (
    MEMBERSHIPS,
    N_COMPONENTS,
    SELECTION,
    all_settings,
    check_group_model,
    only_for_others,
)

_SELECTION = replace(
    SELECTION,
    default=None,
    only=None,
    choices=tuple(rule for rule in SELECTION.choices if rule != "oracle"),
    help="choose the epoch by this, not by val_metric",
)


def _shared() -> tuple[Setting, ...]:
    return (*noise_settings(), MEMBERSHIPS, _SELECTION, N_COMPONENTS)


def offered_settings(algorithms: dict[str, type[Method]]) -> dict[str, Setting]:
    every = all_settings()
    own = {s.name: every[s.name] for cls in algorithms.values() for s in settings_of(cls)}
    return {setting.name: setting for setting in (*_shared(), RANDOM_HEAD)} | own


@dataclass(frozen=True)
class Plan:
    """What a run asks of us."""

    config: Config
    algorithm: type[Method] | None  # None for one of the host's

    @property
    def has_groups(self) -> bool:
        """Whether its groups come from us."""
        return estimator_for(self.config, self.algorithm).name != "none"

    @property
    def options(self) -> HostOptions:
        return typed(HostOptions, self.config)

    @property
    def rule(self) -> str:
        """Without one, the host's val_metric chooses the epoch."""
        return self.options.selection


def plan_for(
    host: Namespace, given: dict[str, Any], algorithms: dict[str, type[Method]]
) -> Plan | None:
    """From the host's flags, before its defaults, and ours. None for a stock run."""
    algorithm = algorithms.get(host.algorithm)
    if algorithm is None and not given:
        return None
    stock = settings_of_stock_algorithms() if "group_estimator" in given else ()
    own = settings_of(algorithm) if algorithm else stock
    if takes_warm_start(algorithm):
        own = (*own, RANDOM_HEAD)
    elif "random_head" in given:
        raise InputError("random_head applies only to WGDRO_EM and WGDRO_FewLabel. Leave it out")
    if algorithm and host.group_dro_step_size is not None:
        if "step_size" in given:
            raise InputError("step_size and group_dro_step_size are the same setting. Give one")
        given = given | {"step_size": host.group_dro_step_size}
    for name in given.keys() - {setting.name for setting in (*_shared(), *own)}:
        raise only_for_others(name, algorithms)
    context = {"algorithm": host.algorithm, "dataset": host.dataset}
    config = resolve(_shared(), given, context)
    if not (algorithm or own or is_simulated(config) or SELECTION.of(config)):
        _refuse_unused_components(Plan(config, None))
        return None
    config |= {"seed": SEED.parse(host.seed), "finetune": not benchmark(host.dataset).is_text}
    plan = Plan(resolve(own, vars(host) | given, config), algorithm)
    _refuse_conflicts(plan, host)
    return plan


def complete(plan: Plan, host: Namespace, chose_val_metric: bool) -> None:
    """Settle what depends on the host's defaults, and show our settings in the host's log."""
    if getattr(plan.algorithm, "min_domains", 0) and "y" in host.groupby_fields:
        others = " ".join(field for field in host.groupby_fields if field != "y")
        raise InputError(f"{host.algorithm} compares domains. Give --groupby_fields {others}")
    reads_groups = host.val_metric == "acc_wg" or (
        host.val_metric == "acc_worst_region" and "region" in host.groupby_fields
    )
    ours = plan.algorithm or plan.has_groups
    if ours and not plan.rule and reads_groups and not chose_val_metric:
        plan.config["selection"] = default_rule(plan.config, plan.algorithm)
    has_no_groups = plan.options.hide_val_labels and not plan.options.labeled_fraction
    if reads_groups and has_no_groups and not plan.rule:
        raise InputError(f"{host.val_metric} needs validation groups. Add --selection worst_class")
    if plan.rule:
        host.val_metric, host.val_metric_decreasing = f"selection_{plan.rule}", False
    _refuse_unused_components(plan)
    vars(host).update({k: v for k, v in plan.config.items() if k != "finetune"})


def _refuse_unused_components(plan: Plan) -> None:
    reads = estimator_for(plan.config, plan.algorithm).reads_features
    projects = (reads and plan.options.group_model != "cnn") or plan.rule == "denoised"
    if plan.options.n_components and not projects:
        raise InputError(
            "n_components applies only where groups are estimated from features. Leave it out"
        )


def _refuse_conflicts(plan: Plan, host: Namespace) -> None:
    options = plan.options
    conflicts = {
        host.algorithm: plan.algorithm,
        "labeled_fraction": options.labeled_fraction < 1,
        "group_estimator": plan.has_groups,
        f"group_noise {options.group_noise}": needs_reference(plan.config),
    }
    for other, is_used in conflicts.items():
        if host.unlabeled_split and is_used:
            raise InputError(f"unlabeled_split does not work with {other}. Leave it out")
    if plan.rule and (host.val_metric or host.val_metric_decreasing):
        raise InputError("selection and val_metric both choose the epoch. Give one of them")
    check_group_model(plan.config)
    if plan.algorithm is None:
        return
    if host.loss_function not in (None, "cross_entropy"):
        raise InputError(f"{host.algorithm} minimises cross-entropy. Leave loss_function out")
    if host.val_metric_decreasing and not host.val_metric:
        raise InputError("val_metric_decreasing needs val_metric. Name the metric")
    if host.train_loader == "group":
        raise InputError(
            f"{host.algorithm} has no hard groups for the group loader. Leave train_loader out"
        )
    if len(host.device) > 1:
        raise InputError(f"{host.algorithm} trains on one GPU. Give one number as device")
