"""Pickles of format 1 name private classes. Whichever of them is gone gets a stand-in.

Every Python start imports this module, so it imports nothing that is not loaded by then.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_TREES = ("Classifier", "Regressor")
_CLASSES = {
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


class _Module(ModuleType):
    def __getattr__(self, name: str) -> type:
        """Reached only for a name that the module lacks today."""
        if name not in _CLASSES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        package = import_module(self.__name__.partition(".")[0])
        if name == "_WorstGroupScorer":
            return type(package.worst_group_scorer())
        if name in package.__all__:
            return getattr(package, name)
        return type(name, (), {"__module__": self.__name__})


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)


class _Finder:
    def find_spec(
        self, name: str, path: list[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _CLASSES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # gone, or a folder that holds only caches
            return ModuleSpec(name, _Loader(name, ""), is_package=True)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
