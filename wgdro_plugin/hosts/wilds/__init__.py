"""Private: the adapter. The start-up hook imports it, so it must stay light."""

from collections.abc import Callable
from types import ModuleType


def patch_for(module_name: str) -> Callable[[ModuleType], None] | None:
    return None
