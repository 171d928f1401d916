"""The pipeline, on a run's training and validation rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor, nn

from wgdro_plugin._runtime import SHOW_PROGRESS, default_device, one_thread, seeded
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.groups._pipeline import Groups, estimator_for, find_groups
from wgdro_plugin.groups._report import estimate_figures, noise_remark
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.hosts._head_start import is_pretrained
from wgdro_plugin.hosts.domainbed._host import host_module
from wgdro_plugin.hosts.domainbed._rows import outputs
from wgdro_plugin.hosts.domainbed._run import Run, tell

_PRETRAINED = "pretrained features"
_LONGEST_SIDE = 32  # of the images whose pixels are probed


def groups_of(run: Run, config: Config, algorithm: type[Method] | None = None) -> Groups:
    """Estimates them, says what was found, and reports them to the run."""
    estimator, supplied = estimator_for(config, algorithm), None
    if config.get("memberships"):
        train = run.examples()["train"]
        supplied = read_memberships(config["memberships"], train.rows, len(train.source))
    shown = SHOW_PROGRESS.set(True)
    try:
        if estimator.reads_features:
            _read(run)
        with one_thread():
            groups = find_groups(run.train, run.val, config, algorithm, supplied)
            run.report(groups, estimator.reads_labels and supplied is None)
    finally:
        SHOW_PROGRESS.reset(shown)
    if remark := noise_remark(estimate_figures(groups.estimate)):
        tell(remark)
    return groups


def _read(run: Run) -> None:
    if isinstance(run.train.inputs, np.ndarray) and run.train.inputs.size:
        return
    examples = run.examples()
    function, what = _features(tuple(examples["train"][0][0].shape), run.hparams)
    run.has_pretrained_features = what == _PRETRAINED
    for name, split in (("train", run.train), ("val", run.val)):
        tell(f"reading the {what} of {len(split):,} {name} examples, to estimate their groups")
        split.features = outputs(function, examples[name], default_device(), run.n_workers)


def _features(shape: tuple[int, ...], hparams: Config) -> tuple[Callable[[Tensor], Tensor], str]:
    """A pretrained network's. Those of a random one hide what the inputs show."""
    if len(shape) == 1:
        return _pixels, "values"

    featurizer = partial(host_module("networks").Featurizer, shape, hparams)
    if not is_pretrained(featurizer):
        return _pixels, "pixels"
    with seeded(0):
        network = featurizer().to(default_device())
    network.eval()  # the host's ResNet returns None from this
    return network, _PRETRAINED


def _pixels(x: Tensor) -> Tensor:
    if x.dim() == 4:
        height, width = (min(side, _LONGEST_SIDE) for side in x.shape[2:])
        x = nn.functional.adaptive_avg_pool2d(x, (height, width))
    return x.flatten(1)
