"""The steps from format 1 to today's, by the kind of file."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

from wgdro_plugin._files import check_format

FORMAT = 2  # of every kind
Kind = Literal[
    "config",  # config.json
    "summary",  # summary.json and audit.json
    "memberships",  # the arrays of memberships.npz, with `figures` decoded
    "checkpoint",  # checkpoint.pt
    "features",  # the array `about` of a features file, decoded
    "sweep",  # sweep.json
    "failure",  # failure.json of a sweep's run
    "job",  # its job.json
    "pickle",  # {"state": its attributes}
]
Content = dict[str, Any]
_Step = TypeVar("_Step", bound=Callable[[Content, Path], None])
_STEPS: dict[Kind, list[Callable[[Content, Path], None]]] = defaultdict(list)


def step(*kinds: Kind) -> Callable[[_Step], _Step]:
    """Marks a function of the content and its path. It must not rely on another module's steps."""

    def add(function: _Step) -> _Step:
        for kind in kinds:
            _STEPS[kind].append(function)
        return function

    return add


def upgraded(kind: Kind, content: Content, path: str | Path) -> Content:
    """`content` in today's form. That of a later release is refused."""
    check_format(path, content.get("format"), FORMAT)
    if content["format"] < FORMAT:
        for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
            importlib.import_module(f"{__package__}.{module.name}")
        for function in _STEPS[kind]:
            function(content, Path(path))
        content["format"] = FORMAT
    return content


def upgraded_state(stored: Content) -> Content:
    """The attributes that a pickle holds. Format 1 held them bare."""
    content = dict(stored) if "format" in stored else {"format": 1, "state": dict(stored)}
    return upgraded("pickle", content, "the pickle")["state"]
