"""Private: the DomainBed adapter. The start-up hook imports it, so it must stay light."""

import sys
from collections.abc import Callable
from types import ModuleType

from wgdro_plugin.hosts.domainbed._host import PATCHES, patch


def patch_for(module_name: str) -> Callable[[ModuleType], None] | None:
    return patch if module_name in PATCHES else None


def register() -> None:
    """Patch the host's modules that are imported already."""
    patch(*(sys.modules[name] for name in PATCHES if name in sys.modules))
