"""Pickles of format 1 name private classes. Whichever of them is gone gets a stand-in.

Every Python start imports this module, so it imports nothing else until it is needed.
"""

import sys

_TREES = ("Classifier", "Regressor")
CLASSES = {
    "trees._boosting": [f"RegretBoosting{kind}" for kind in _TREES],
    "trees._engine": [],
    "trees._engine.tree": ["Tree"],
    "trees._forest": [f"RegretForest{kind}" for kind in _TREES],
    "trees._single": [f"RegretTree{kind}" for kind in _TREES],
    "wgdro_plugin.data._coding": ["Coding"],
    "wgdro_plugin.data._components": ["Components"],
    "wgdro_plugin.data._crossing": ["Crossing"],
    "wgdro_plugin.data._matrix": ["MatrixEncoding"],
    "wgdro_plugin.estimator": ["_WorstGroupScorer"],
    "wgdro_plugin.groups._curved_probe": ["CurvedProbe", "_Bumps"],
    "wgdro_plugin.groups._denoiser": ["Denoiser"],
    "wgdro_plugin.groups._estimate": ["GroupEstimate"],
    "wgdro_plugin.groups._few_labels": ["FewLabelDenoiser"],
    "wgdro_plugin.groups._instance_noise": ["InstanceDenoiser"],
    "wgdro_plugin.groups._likelihood": ["NoiseModel"],
    "wgdro_plugin.groups._probe": ["Probe"],
    "wgdro_plugin.groups._several": ["CrossedDenoiser"],
    "wgdro_plugin.groups._xrm": ["InferredGroups", "Twins"],
    "wgdro_plugin.metrics": [],
    "wgdro_plugin.metrics._report": ["GroupReport"],
    "wgdro_plugin.tables._encoder": ["TableEncoder", "_Column"],
    "wgdro_plugin.tasks": ["Regression"],
}


class _Finder:
    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> object:
        if name not in CLASSES:
            return None
        from wgdro_plugin.migrations._stand_ins import with_stand_ins

        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        return with_stand_ins(name, next(filter(None, specs), None), CLASSES[name])


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
