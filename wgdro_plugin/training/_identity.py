"""Whether a command asks for a stored run, and whether today's code does what that run did."""

import hashlib
import json
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import parsing
from wgdro_plugin._registry import Part
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_of
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._options import DataOptions, has_text, matrix_file
from wgdro_plugin.data.noise._simulation import GROUP_NOISE, NOISES
from wgdro_plugin.groups._estimators import ESTIMATORS
from wgdro_plugin.groups._options import estimator_setting
from wgdro_plugin.migrations._steps import upgraded
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.training._config import SELECTION, reads_images, resolve_config

# As `revision` on a class, for the stages that have none or are slow to import.
_REVISIONS = {
    "the reading of texts": 2,
    "the reading of your images": 2,
    "the reading of images": 1,
    "fine-tuning": 1,
    "the small networks": 1,
    "boosting": 2,
    "the linear head": 1,
}
Revisions = dict[str, int | str]  # by method: ours if it is not 1, or the digest of a plugin's code
_PATH_SETTINGS = ("data", "root_dir", "memberships", "labels")  # their content is checked instead


@dataclass(frozen=True, kw_only=True)
class Identity:
    config: Config
    chosen: list[str]  # the settings that were named; the others are the defaults of their day
    revisions: Revisions
    named_by: Config | None = None  # what a sweep hashed for its name, if not these

    def conflicts(self, config: Config, chosen: Collection[str]) -> list[str]:
        """The settings on which this run's command and another one disagree."""
        named = dict.fromkeys([*(name for name in self.chosen if name in config), *chosen])
        stored, other = without_paths(self.config), without_paths(config)
        return [name for name in named if stored.get(name) != other.get(name)]

    def other_defaults(self, config: Config) -> list[str]:
        """As NAME=VALUE, where today's `config` of the same command has another value."""
        shared = [name for name in self.config if name in config]
        return [f"{name}={self.config[name]}" for name in self.conflicts(config, shared)]

    def resumed(self, config: Config) -> Config:
        """This run's settings, with the paths of today's `config`, and any that it lacks."""
        stored, compared = self.config, without_paths(config)
        paths = {k: v for k, v in config.items() if k not in compared or compared[k] != v}
        if any(stored.get(name, value) != value for name, value in config.items()):
            known = {k: stored.get(k, v) for k, v in config.items()} | paths
            with suppress(InputError):  # a finished run may hold a value that is no longer offered
                config = resolve_config(known, drop_unused=True)
        return config | stored | paths

    def edited_plugins(self, today: Revisions) -> list[str]:
        digests = {k: v for k, v in self.revisions.items() if isinstance(v, str)}
        return [name for name, digest in digests.items() if today.get(name, digest) != digest]


@dataclass(frozen=True, kw_only=True)
class Record(Identity):
    """A run's config.json."""

    fingerprint: str  # of the data
    version: str  # of wgdro


def read_record(folder: Path) -> Record:
    path = folder / "config.json"
    with parsing(path, f"Restore it, choose another output_dir, or delete all of {folder}"):
        stored = upgraded("config", {**json.loads(path.read_bytes())}, path)
        return Record(**{f.name: stored[f.name] for f in fields(Record) if f.name in stored})


def without_paths(config: Config) -> Config:
    """What decides a run's result, apart from the content of its files."""
    found = config | {name: "a file" for name in _PATH_SETTINGS if config.get(name)}
    found.pop("tensorboard", None)
    if matrix_file(GROUP_NOISE.of(config) or ""):
        found["group_noise"] = "a matrix"
    return found


def revisions_of(config: Config, denoises_test: bool = False) -> Revisions:
    data, model = typed(DataOptions, config), typed(ModelOptions, config)
    uses = {
        "the reading of texts": has_text(config),
        "the reading of your images": data.image_column,
        "the reading of images": reads_images(config),
        "fine-tuning": model.finetune,
        "the small networks": model.network,
        "boosting": model.model == "boosted",
        "the linear head": model.is_frozen and model.model == "linear",
    }
    denoises = denoises_test or SELECTION.of(config) == "denoised"
    stages = {name: number for name, number in _REVISIONS.items() if uses[name] and number != 1}
    return revisions_of_methods(config, algorithm_of(config), denoises) | stages


def revisions_of_methods(
    config: Config, algorithm: type[Method] | None, denoises: bool
) -> Revisions:
    """The parts that also run in a host. `algorithm` is None for one of the host's own."""
    estimator = algorithm.estimator(config) if algorithm else estimator_setting().of(config)
    parts: list[type[Part]] = [algorithm] if algorithm else []
    parts.append(ESTIMATORS.named(estimator or "none"))
    if denoises:
        parts.append(ESTIMATORS["em"])
    if (noise := GROUP_NOISE.of(config).partition(":")[0]) in NOISES:
        parts.append(NOISES[noise])
    found: Revisions = {
        part.name: part.revision if part._is_ours() else _digest(part.revision, *_modules(part))
        for part in parts
    }
    return {name: revision for name, revision in found.items() if revision != 1}


def changed_methods(stored: Mapping[str, Any], today: Revisions) -> list[str]:
    """A plugin whose digest is not stored counts as unchanged."""
    known = [*stored, *(name for name, revision in today.items() if isinstance(revision, int))]
    return [name for name in dict.fromkeys(known) if stored.get(name) != today.get(name)]


def _modules(part: type[Part]) -> list[ModuleType]:
    """The modules that define a plugin. One from a notebook has no file."""
    theirs = (cls for cls in part.__mro__ if issubclass(cls, Part) and not cls._is_ours())
    modules = (sys.modules.get(cls.__module__) for cls in theirs)
    return [module for module in modules if module and getattr(module, "__file__", None)]


@cache
def _digest(revision: int, *modules: ModuleType) -> str:
    """Of their code when they were first used, which is what this process runs."""
    digest = hashlib.sha256(str(revision).encode())
    for module in modules:
        digest.update(Path(str(module.__file__)).read_bytes())
    return digest.hexdigest()[:12]
