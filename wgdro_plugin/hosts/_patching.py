"""How an adapter checks and wraps a host's code. The hook imports it, so it must stay light."""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce, wraps
from typing import Any

from wgdro_plugin._errors import InputError, one_line


@dataclass(frozen=True)
class Host:
    name: str
    supported: str  # its version

    def require(self, module: str, *names: str) -> None:
        """Each name may give the first parameters that we pass, as in `load(module, path)`."""
        for name in names:
            path, *expected = re.findall(r"[\w.]+", name)
            try:
                found: Any = reduce(getattr, path.split("."), sys.modules.get(module))
            except AttributeError:
                raise self.unsupported(f"{module} has no {name}") from None
            if expected and [*inspect.signature(found).parameters][: len(expected)] != expected:
                raise self.unsupported(f"{module} has no {name}")

    def unsupported(self, problem: str) -> InputError:
        return InputError(
            f"this {self.name} is not supported: {problem}. Use {self.supported}, or set "
            "WGDRO_NO_AUTOREGISTER=1 to run it without wgdro"
        )


DOMAINBED = Host("DomainBed", "facebookresearch/DomainBed at b93c22a")
WILDS = Host("WILDS", "WILDS 2.0.0, with examples/ as of commit 4726775")


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace `owner.name` by the decorated function, which first receives the original."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, name, wrapper)

    return install


@cache
def report_mistakes_in_one_line() -> None:
    """The host would show a traceback for what a user can fix."""

    @wrap(sys, "excepthook")
    def report(original: Any, kind: type, error: BaseException, traceback: Any) -> None:
        if isinstance(error, InputError):
            print(f"wgdro: error: {one_line(error)}", file=sys.stderr)
            raise SystemExit(2)
        original(kind, error, traceback)
