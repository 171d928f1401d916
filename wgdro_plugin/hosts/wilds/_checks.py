"""How a user's mistake, or a WILDS that we do not support, is reported."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from wgdro_plugin._errors import InputError

_EXPECTED = "WILDS 2.0.0, with examples/ as of commit 4726775"


@contextmanager
def reported() -> Iterator[None]:
    """The host would show a traceback for what a user can mend."""
    try:
        yield
    except InputError as error:
        print(f"wgdro: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        raise SystemExit(2) from None


def unsupported(problem: str) -> InputError:
    return InputError(
        f"this WILDS is not supported: {problem}. Use {_EXPECTED}, or set "
        "WGDRO_NO_AUTOREGISTER=1 to run it without wgdro"
    )


def require(module: ModuleType, *names: str) -> None:
    for name in names:
        if not hasattr(module, name):
            raise unsupported(f"{module.__file__} has no {name}")
