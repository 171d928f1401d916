"""From a sweep file to its runs. All that can be refused is refused here."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

from sweeps._folder import Run
from sweeps._names import hashed, run_name
from sweeps._roles import data_config
from sweeps._search import Factor, count_trials, draw_trials, searched_names
from sweeps._sweep_file import TABLES, Block, SweepFile, check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import check_limit
from wgdro_plugin._settings import Config, Setting, typed
from wgdro_plugin.data._options import HOLD_OUT, DataOptions
from wgdro_plugin.training._config import all_settings, resolve_config
from wgdro_plugin.training._identity import Identity, revisions_of

MAX_RUNS = 20_000


def plan_runs(sweep: SweepFile) -> list[Run]:
    """Runs that differ only in settings without an effect on them are one run."""
    variants = sweep.variants or [Block({}, {})]
    size = sum(math.prod(map(len, (sweep.top.axes | v.axes).values())) for v in variants)
    size *= count_trials(sweep.search)
    cure = "Shorten the lists, use [search], or split the sweep"
    check_limit("runs in this sweep", size, MAX_RUNS, cure)
    settings = all_settings()  # this imports torch, so it comes after the limit
    _check_names(sweep.top, settings, [*TABLES, "variant", "extends"])
    for variant in variants:
        _check_names(variant, settings, ["name", "grid"])
    for name in searched_names(sweep.search):
        if any(name in block.axes for block in (sweep.top, *variants)):
            raise InputError(f"{name} is under [search] and also has a value. Keep one of the two")
    trials = draw_trials(sweep.search, settings)
    runs: dict[str, Run] = {}
    applied: set[str] = set()
    domains: dict[str, list[str]] = {}
    for variant in variants:
        configs = list(_configs(sweep.top.axes | variant.axes, trials))
        names = {name for config, _ in configs for name in config}
        _check_applied(variant.axes, names, settings, "of its variant")
        applied |= names - variant.axes.keys()
        turns = [(turn, named) for c, named in configs for turn in _each_held_out(c, domains)]
        size += len(turns) - len(configs)
        check_limit("runs in this sweep", size, MAX_RUNS, cure)
        for config, chosen in turns:
            identity = Identity(config=config, chosen=chosen, revisions=revisions_of(config))
            run = Run(run_name(hashed(identity)), variant.name, **vars(identity))
            if (other := runs.setdefault(run.name, run)).variant != run.variant:
                raise InputError(
                    f"the variants {other.variant!r} and {run.variant!r} hold the same run, "
                    f"{run.name}. Remove one, or make them differ"
                )
    searched = {name: [None] for name in searched_names(sweep.search)}
    _check_applied(sweep.top.axes | searched, applied, settings, "of this sweep")
    if len(trials) > 1 and not applied & trials[1].keys():
        raise InputError("[search] has nothing to vary in these runs. Name a setting and its range")
    return list(runs.values())


def check_data(runs: list[Run]) -> None:
    """Open each dataset once, so that a wrong column or backbone stops the sweep, not each run."""
    from wgdro_plugin.backbones._backbone import backbone_for
    from wgdro_plugin.backbones._inputs import Images
    from wgdro_plugin.data.loaders._load import load_dataset

    distinct = {run.data: run for run in runs}
    for run in distinct.values():
        inputs = load_dataset(run.config).inputs
        backbone = backbone_for(inputs, run.config)
        if backbone is not None and isinstance(inputs, Images):
            backbone.network(pretrained=False)


def _check_names(block: Block, settings: dict[str, Setting], other_keys: list[str]) -> None:
    check_keys("key", block.fixed, [*other_keys, *settings])
    check_keys("key of [grid]", block.grid, settings)
    for name, value in block.fixed.items():
        if isinstance(value, list) and settings[name].kind is not list:
            raise InputError(f"{name} has a list of values. Move it under [grid]")


def _configs(axes: dict[str, list], trials: list[Config]) -> Iterator[tuple[Config, list[str]]]:
    """Each run's settings, and the names of those that are not defaults."""
    resolved = partial(resolve_config, drop_unused=True)
    for values in product(*axes.values()):
        given = dict(zip(axes, values, strict=True))
        source = typed(DataOptions, given)
        if source.data and source.dataset:
            raise InputError("a run has both data and dataset. Keep one of the two")
        if not source.data and not source.dataset:
            raise InputError(
                "name the data, in the sweep file or as flags: --data FILE, or --dataset NAME "
                "with --root_dir FOLDER"
            )
        for trial in trials:
            factors = {k: v for k, v in trial.items() if isinstance(v, Factor)}
            config = resolved({k: v for k, v in trial.items() if k not in factors} | given)
            scaled = (k for k in factors if k in config and k not in given)
            config |= {name: factors[name].of(config[name]) for name in scaled}
            yield config, [name for name in trial | given if name in config]


def _each_held_out(config: Config, domains: dict[str, list[str]]) -> list[Config]:
    """`hold_out = "each"` stands for a run for every domain. `domains` keeps them by dataset."""
    if HOLD_OUT.of(config) != ["each"]:
        return [config]
    from wgdro_plugin.data._splitting import unseen_values
    from wgdro_plugin.data.loaders._load import load_dataset

    data = data_config(config) | {"groups": "domain", "hold_out": None, "seed": 0}
    if repr(data) not in domains:
        domains[repr(data)] = load_dataset(data).attribute_values
    own = domains[repr(data)]
    unseen_values(own, ())  # refuses data without domains
    return [config] if "each" in own else [config | {"hold_out": [domain]} for domain in own]


def _check_applied(
    axes: dict[str, list], applied: set[str], settings: dict[str, Setting], where: str
) -> None:
    for name, values in axes.items():
        if name not in applied and any(value is not False for value in values):
            only = settings[name].only
            when = f" (it applies only {only.words})" if only else ""
            raise InputError(f"{name} has an effect on no run {where}{when}. Leave it out")
