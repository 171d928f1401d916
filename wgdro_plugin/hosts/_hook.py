"""Patches a host's modules as they are imported.

Every Python start runs this file (see wgdro_hook.pth), so it imports only `sys` until a host
appears. An adapter package offers `patch_for(module_name)`, which gives a function to call on
that module once it has been executed, or None; and `register()`, for modules imported already.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# WILDS's trainer has generic module names, so they count only when it is the main program.
_WILDS_PROGRAMS = ("run_expt.py", "evaluate.py")
_WILDS_PACKAGES = ("wilds", "outdated")


def install() -> None:
    if not is_installed():
        sys.meta_path.insert(0, _Finder())


def is_installed() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def in_wilds_program() -> bool:
    import os

    folder, name = os.path.split(getattr(sys.modules.get("__main__"), "__file__", None) or "")
    marks = ("run_expt.py", "configs/supported.py", "algorithms/initializer.py")
    return name in _WILDS_PROGRAMS and all(os.path.isfile(os.path.join(folder, m)) for m in marks)


class _Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        package = name.partition(".")[0]
        if package == "domainbed":
            from wgdro_plugin.hosts.domainbed import patch_for
        elif package in _WILDS_PACKAGES and in_wilds_program():
            from wgdro_plugin.hosts.wilds import patch_for
        else:
            return None
        patch = patch_for(name)
        if patch is None:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _PatchingLoader(spec.loader, patch)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: "Any", patch: "Callable[[ModuleType], None]") -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
