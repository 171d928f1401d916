"""What our pickles hold: a public name, a format and plain values. Pickles name this module."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

from wgdro_plugin.migrations._steps import FORMAT, upgraded_state

PART = "wgdro part"  # the key of a dictionary that stands for a private object


def blank(name: str) -> object:
    """An object of the public class `name`, or from that function, to receive a state."""
    package, _, attribute = name.rpartition(".")
    maker = getattr(importlib.import_module(package), attribute)
    return object.__new__(maker) if isinstance(maker, type) else maker()


class Pickled:
    """A public class, whose private modules and classes stay free to be renamed."""

    _public_name: ClassVar[str] = ""  # if it is not the class's own
    # The classes in its private attributes, by their names in a pickle. Each is a dataclass, or
    # has to_state and from_state, or to_json and from_json.
    _parts: ClassVar[Mapping[str, type]] = {}
    _not_pickled: ClassVar[tuple[str, ...]] = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        package = type(self).__module__.partition(".")[0]
        if package not in ("wgdro_plugin", "trees"):  # a user's subclass
            return super().__reduce_ex__(protocol)
        name = self._public_name or type(self).__name__
        return blank, (f"{package}.{name}",), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        names = {cls: name for name, cls in self._parts.items()}
        state = {
            key: _plain(value, names) if key.startswith("_") else value
            for key, value in vars(self).items()
            if key not in self._not_pickled
        }
        return {"format": FORMAT, "state": state}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        state = {
            key: _built(value, self._parts) if key.startswith("_") else value
            for key, value in upgraded_state(stored).items()
        }
        if is_dataclass(self):
            self.__init__(**state)  # type: ignore[misc]
            return
        parameters = inspect.signature(type(self)).parameters.values()
        vars(self).update({p.name: p.default for p in parameters if p.default is not p.empty})
        vars(self).update(state)


def _plain(value: Any, names: Mapping[type, str]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_plain(item, names) for item in value)
    if type(value) is dict:
        return {key: _plain(item, names) for key, item in value.items()}
    if type(value) not in names:
        return value
    if own := getattr(value, "to_state", None) or getattr(value, "to_json", None):
        state = own()
    else:
        state = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return {PART: names[type(value)], "state": _plain(state, names)}


def _built(value: Any, parts: Mapping[str, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_built(item, parts) for item in value)
    if type(value) is not dict:
        return value
    if PART not in value:
        return {key: _built(item, parts) for key, item in value.items()}
    cls, state = parts[value[PART]], _built(value["state"], parts)
    own = getattr(cls, "from_state", None) or getattr(cls, "from_json", None)
    return own(state) if own else cls(**state)
