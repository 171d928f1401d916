"""Algorithms, group estimators and kinds of noise by name: ours, and those of users' plugins."""

import importlib
import importlib.util
import os
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import ClassVar, TypeVar

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import Config, Setting


class Part:
    """What `register` takes."""

    _home: ClassVar[str]  # the package whose modules hold ours of this kind
    name: ClassVar[str]  # by default, that of the class
    settings: ClassVar[tuple[Setting, ...]] = ()
    revision: ClassVar[int] = 1  # raised when it computes something else than stored runs did
    config: Config

    @classmethod
    def _is_ours(cls) -> bool:
        return cls.__module__.startswith(f"{__package__}.")


_Class = TypeVar("_Class", bound=type[Part])
_CLASSES: dict[str, dict[str, type[Part]]] = defaultdict(dict)  # by home and folded name
_plugins: list[str] | None = None


def register(cls: _Class) -> _Class:
    """Offer an `Algorithm`, `GroupEstimator` or `GroupNoise` in every front end.

    Examples
    --------
    >>> from wgdro_plugin.extend import Algorithm, register
    >>> @register
    ... class Squared(Algorithm):
    ...     name = "SquaredLoss"  # by default, the class's own
    ...     def loss(self, batch):
    ...         return batch.losses.square().mean()
    >>> Squared.name
    'SquaredLoss'
    """
    if not (isinstance(cls, type) and issubclass(cls, Part)):
        raise InputError(
            f"cannot register {cls!r}. Derive it from Algorithm, GroupEstimator or GroupNoise"
        )
    cls.name = vars(cls).get("name", cls.__name__)
    if not isinstance(cls.settings, tuple | list) or not all(
        isinstance(setting, Setting) for setting in cls.settings
    ):
        raise InputError(f"the settings of {cls.name} must be a tuple: (Setting(...),)")
    if not cls._is_ours():
        _import_modules(cls._home)
    other = _CLASSES[cls._home].get(_folded(cls.name), cls)
    if origin(other) != origin(cls):  # the same file or notebook cell may run again
        raise InputError(f"{origin(cls)} takes the name of {origin(other)}. Rename it")
    _CLASSES[cls._home][_folded(cls.name)] = cls
    return cls


def origin(cls: type[Part]) -> str:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    place = "wgdro" if cls._is_ours() else os.path.realpath(file) if file else cls.__module__
    return f"{cls.__qualname__} in {place}"


class Registry(Mapping[str, _Class]):
    """The classes of one kind. Nothing is imported before the first look-up.

    A name in `modules` needs only that module of `home`; any other imports them all.
    """

    def __init__(
        self, kind: str, home: str, first: str = "", modules: Mapping[str, str] = {}
    ) -> None:
        self.kind, self.home, self.first = kind, home, first
        self.modules = {_folded(name): module for name, module in modules.items()}

    def __getitem__(self, name: str) -> _Class:
        return self._classes(self.modules.get(_folded(name)))[_folded(name)]

    def __iter__(self) -> Iterator[str]:
        names = (cls.name for cls in self._classes().values())
        return iter(sorted(names, key=lambda name: (name != self.first, name)))

    def __len__(self) -> int:
        return len(self._classes())

    def named(self, name: str) -> _Class:
        """`name` may have any letter case, and a hyphen for an underscore."""
        if not isinstance(name, str) or name not in self:
            raise unknown_name(self.kind, name, self)
        return self[name]

    def _classes(self, module: str | None = None) -> dict:
        if module:
            importlib.import_module(f"{self.home}.{module}")
        else:
            _import_modules(self.home)
        load_plugins()
        return _CLASSES[self.home]


def load_plugins() -> list[str]:
    """Run the files of WGDRO_PLUGINS and the entry points of "wgdro.plugins", once; name them."""
    global _plugins
    if _plugins is None:
        from importlib.metadata import entry_points

        files = filter(None, os.environ.get("WGDRO_PLUGINS", "").split(os.pathsep))
        loaders: dict[str, Callable[[], object]] = {
            **{point.value: point.load for point in entry_points(group="wgdro.plugins")},
            **{file: partial(_run_file, Path(file).expanduser()) for file in files},
        }
        _plugins = list(loaders)  # set first, as a plugin may look something up
        for name, load in loaders.items():
            try:
                load()
            except Exception as error:  # whatever the user's code raises
                _plugins = None
                raise InputError(f"cannot load the plugin {name}: {_reason(error)}") from error
    return _plugins


def _run_file(path: Path) -> None:
    if not path.is_file():
        raise InputError("there is no such file. Check WGDRO_PLUGINS")
    name = f"_wgdro_plugin_{path.stem}"
    while name in sys.modules:  # two folders may hold files of one name
        name += "_"
    loader = SourceFileLoader(name, str(path.resolve()))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)  # where pickle looks
    loader.exec_module(module)


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}. Fix it, or remove it from the plugins"


@cache
def _import_modules(package: str) -> None:
    home = importlib.import_module(package)
    own = (f"{package}.{module.name}" for module in pkgutil.iter_modules(home.__path__))
    for name in (*own, *getattr(home, "ELSEWHERE", ())):
        importlib.import_module(name)


def _folded(name: str) -> str:
    return name.strip().replace("-", "_").casefold()
