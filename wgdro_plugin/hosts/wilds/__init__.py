"""Private: the adapter. The start-up hook imports it, so it must stay light."""

import sys
from collections.abc import Callable
from types import ModuleType

from wgdro_plugin.hosts.wilds._imports import on_wilds


def patch_for(module_name: str) -> Callable[[ModuleType], None] | None:
    if module_name == "outdated":  # importing it asks PyPI for news; WILDS does without it
        raise ModuleNotFoundError("wgdro keeps WILDS offline", name=module_name)
    return on_wilds if module_name == "wilds" else None


def register() -> None:
    """For run_expt.py or evaluate.py, where it has imported `wilds` already."""
    if "wilds" in sys.modules:
        on_wilds(sys.modules["wilds"])
