"""Reading a sweep file or a preset. Its settings are checked when the runs are planned."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.data._options import matrix_file

PRESET_FOLDER = Path(__file__).parent / "presets"
TABLES = ("grid", "search", "slurm", "report", "published")
_PATHS = ("data", "root_dir", "memberships")


@dataclass(frozen=True)
class Block:
    """Settings: the top of a file, or one of its variants."""

    fixed: dict[str, Any]
    grid: dict[str, list[Any]]
    name: str = ""

    @property
    def axes(self) -> dict[str, list[Any]]:
        return {name: [value] for name, value in self.fixed.items()} | self.grid


@dataclass(frozen=True)
class SweepFile:
    top: Block
    variants: list[Block]
    search: dict[str, Any] | None
    slurm: dict[str, Any]
    report: dict[str, Any]
    published: dict[str, Any]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob("*.toml"))


def read_sweep_file(name: str, flags: dict[str, Any]) -> SweepFile:
    """`flags` replace the file's values of the same settings, its lists too."""
    content = _with_ancestors(_locate(name, Path()), ())
    variants = [_variant(entry) for entry in content.pop("variant", [])]
    tables = {table: content.pop(table, None) for table in TABLES}
    for flag in flags:
        if any(flag in variant.axes for variant in variants) or flag in (tables["search"] or {}):
            raise InputError(f"a variant or the search of {name} sets {flag}. Leave --{flag} out")
    grid = {key: values for key, values in (tables["grid"] or {}).items() if key not in flags}
    return SweepFile(
        _block(content | flags, grid),
        variants,
        tables["search"],
        *(tables[table] or {} for table in ("slurm", "report", "published")),
    )


def check_keys(where: str, given: Iterable[str], valid: Iterable[str]) -> None:
    valid = list(valid)
    for key in given:
        if key not in valid:
            raise unknown_name(where, key, valid)


def _locate(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)
    if path.is_file():
        return Path(os.path.abspath(path))
    if name in preset_names():
        return PRESET_FOLDER / f"{name}.toml"
    if path.suffix or os.sep in name:
        raise InputError(f"there is no sweep file {path}. Check the path")
    raise unknown_name("sweep file or preset", name, preset_names())


def _with_ancestors(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in descendants:
        raise InputError(f"{path} extends itself. Remove one `extends`")
    own = _read(path)
    if "extends" not in own:
        return own
    parent = _locate(str(own.pop("extends")), path.parent)
    base = _with_ancestors(parent, (*descendants, path.resolve()))
    # A file may fix a setting that its parent lists, or list one that its parent fixes.
    base["grid"] = {key: values for key, values in base.get("grid", {}).items() if key not in own}
    base = {key: value for key, value in base.items() if key not in own.get("grid", {})}
    merged = {table: base[table] | own[table] for table in TABLES if table in base.keys() & own}
    return base | own | merged | {"variant": base.get("variant", []) + own.get("variant", [])}


def _read(path: Path) -> dict[str, Any]:
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Fix the file") from error
    variants = content.get("variant", [])
    if not isinstance(variants, list) or not all(isinstance(v, dict) for v in variants):
        raise InputError(f"in {path}, start each variant with [[variant]], in double brackets")
    for block in (content, *variants):
        for table in TABLES:
            if not isinstance(block.get(table, {}), dict):
                raise InputError(f"in {path}, {table} must be a table. Write [{table}] above it")
        for settings in (block, block.get("grid", {})):
            for key in settings.keys() & {*_PATHS, "backbone", "group_noise"}:
                settings[key] = _absolute(key, settings[key], path.parent)
    return content


def _absolute(key: str, value: Any, folder: Path) -> Any:
    """Paths start at the file that names them. A backbone is a path only if it is there."""
    if isinstance(value, list):
        return [_absolute(key, item, folder) for item in value]
    if not isinstance(value, str):
        return value
    if key == "group_noise":
        file = matrix_file(value)
        return f"matrix:{_absolute('data', file, folder)}" if file else value
    path = folder / os.path.expanduser(value)
    return os.path.abspath(path) if key in _PATHS or path.is_dir() else value


def _variant(entry: dict[str, Any]) -> Block:
    name = entry.pop("name", "")
    if not isinstance(name, str):
        raise InputError(f"a variant's name must be text, not {name!r}. Put it in quotes")
    grid = entry.pop("grid", {})
    return _block(entry, grid, name)


def _block(fixed: dict[str, Any], grid: dict[str, Any], name: str = "") -> Block:
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(
                f"{key} under [grid] must be a list with a value in it, not {values!r}. "
                "Fixed settings go above the first table"
            )
        if key in fixed:
            raise InputError(f"{key} is both fixed and under [grid]. Keep one of the two")
    return Block(fixed, grid, name)
