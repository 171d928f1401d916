"""Names of columns, which match whatever their letter case, spaces and underscores."""

import re
import unicodedata
from collections.abc import Iterable

from wgdro_plugin._errors import InputError, unknown_name


def name_key(name: object) -> str:
    """The same string for all spellings of a column's name."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", str(name))).casefold()


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(name_key(name), []).append(name)

    def find(self, name: str, role: str) -> str:
        found = self._by_key.get(name_key(name), [])
        if not found:
            raise unknown_name(f"{role} column", name, (n[0] for n in self._by_key.values()))
        if len(found) > 1 and name not in found:
            raise InputError(
                f"{role} {name!r} can mean any of the columns {found}. Spell it exactly"
            )
        return name if name in found else found[0]
