"""Modules that supply a class for each name which an old pickle asks of them."""

from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType


def with_stand_ins(name: str, spec: ModuleSpec | None, classes: list[str]) -> ModuleSpec:
    """`spec` is that of today's module of this `name`, if there is one."""

    class Module(ModuleType):
        def __getattr__(self, missing: str) -> type:
            if missing not in classes:
                raise AttributeError(f"module {name!r} has no attribute {missing!r}")
            return _stand_in(name, missing)

    class Loader(SourceFileLoader):
        def create_module(self, spec: ModuleSpec) -> ModuleType:
            return Module(name)

        def exec_module(self, module: ModuleType) -> None:
            if self.path:
                super().exec_module(module)

    if spec is None or spec.origin is None:  # gone, or a folder that holds only caches
        return ModuleSpec(name, Loader(name, ""), is_package=True)
    if isinstance(spec.loader, SourceFileLoader):
        spec.loader = Loader(name, spec.origin)
    return spec


def _stand_in(module: str, name: str) -> type:
    """A public class is itself. A private one only holds attributes, for `_pickles.py` to read."""
    package = import_module(module.partition(".")[0])
    if name == "_WorstGroupScorer":
        return type(package.worst_group_scorer())
    return getattr(package, name) if name in package.__all__ else type(name, (), {})
