"""The name of a run's folder, which follows from its configuration."""

import hashlib
import json
from functools import cache
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.data._options import DataOptions, matrix_file
from wgdro_plugin.tables import is_parquet_folder
from wgdro_plugin.training._config import RunOptions
from wgdro_plugin.training._identity import Identity


def has_same_files(name: str, run: Identity, config: Config) -> bool:
    """Whether the files that `config` names hold what they did when `run` got its `name`."""
    stored = hashed(run)
    paths = ("data", "memberships", "group_noise", "labels")
    files = {name: config.get(name) for name in paths if stored.get(name)}
    return name == run_name(stored | files)


def hashed(run: Identity) -> Config:
    """What its name was made from."""
    return run.named_by or run.config | ({"revisions": run.revisions} if run.revisions else {})


def run_name(config: Config) -> str:
    """Files count by their content: moved data keeps its runs, and changed data gets new ones."""
    identity = config | {k: digest(config[k]) for k in ("data", "memberships") if config.get(k)}
    identity.pop("tensorboard", None)  # it changes no result
    data, run = typed(DataOptions, config), typed(RunOptions, config)
    if data.image_column:  # its paths start at the table's folder
        identity["images"] = str(Path(data.data).parent)
    noise = run.group_noise
    if file := matrix_file(noise):
        noise, identity["group_noise"] = "matrix", digest(file)
    code = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
    parts = [run.algorithm, noise.replace(":", "")]
    if run.class_noise:
        parts.append(f"classes{run.class_noise}")
    if run.labeled_fraction < 1:
        parts.append(f"labeled{run.labeled_fraction}")
    return "-".join([*parts, f"seed{run.seed}", code])


def digest(path: str) -> str:
    if is_parquet_folder(path):
        parts = sorted(part for part in Path(path).rglob("[!._]*") if part.is_file())
        listing = [(str(part.relative_to(path)), digest(str(part))) for part in parts]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    if Path(path).is_dir():  # of images, whose content is checked when a sweep resumes
        from wgdro_plugin.backbones._image_files import list_images

        found = list_images(path)
        metadata = [(name, digest(str(Path(path, name)))) for name in found.metadata]
        return hashlib.sha256(json.dumps([found.images, metadata]).encode()).hexdigest()
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}. Check the path")
    status = Path(path).stat()
    return _digest(path, (status.st_size, status.st_ctime_ns))


@cache
def _digest(path: str, version: tuple[int, int]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
