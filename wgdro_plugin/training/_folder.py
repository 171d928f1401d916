"""A run's folder. docs/formats.md describes its files."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wgdro_plugin import _files
from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._options import matrix_file
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import estimate_figures
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._loop import Progress
from wgdro_plugin.training._released import LACKED
from wgdro_plugin.training._summary import FORMAT
from wgdro_plugin.training._torch_file import write_torch_file

_GROUP_ARRAYS = ("train", "val", "train_counts", "figures")
_MAY_MOVE = ("data", "root_dir", "memberships", "labels")  # their content is in the fingerprint


def _changed(before: Config, config: Config) -> list[str]:
    changed = [
        k for k in before if k not in (*_MAY_MOVE, "tensorboard") and before[k] != config.get(k)
    ]
    changed += [k for k in LACKED if k not in before and config.get(k, LACKED[k]) != LACKED[k]]
    if all(matrix_file(c.get("group_noise", "")) for c in (before, config)):  # it may move too
        return [k for k in changed if k != "group_noise"]
    return changed


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.json"
        self.memberships_file = self.path / "memberships.npz"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.summary_file = self.path / "summary.json"

    def fingerprint(self) -> str:
        """Of the data that the stored run had, or "" if there is none."""
        return self._stored()["fingerprint"] if self.config_file.is_file() else ""

    def config_for(self, given: Config) -> Config:
        """A run that release 0.1.0 began keeps that release's defaults."""
        config = resolve_config(given)
        if self.config_file.is_file() and _changed(before := self._stored()["config"], config):
            with suppress(InputError):  # that release would have refused these settings
                released = resolve_config(given, as_released=True)
                return min(config, released, key=lambda other: len(_changed(before, other)))
        return config

    def _stored(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.config_file.read_bytes())
            _files.check_format(self.config_file, stored["format"], FORMAT)
            return {"config": dict(stored["config"]), "fingerprint": str(stored["fingerprint"])}
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.config_file} is damaged, so the run cannot be checked against these "
                f"settings. Restore it, choose another output_dir, or delete all of {self.path}"
            ) from error

    def check(self, config: Config, fingerprint: str) -> None:
        """Refuse a folder that belongs to another run."""
        cure = "Choose another output_dir"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. {cure}")
        if not self.config_file.exists():
            for name in ("summary.json", "results.jsonl", "checkpoint.pt", "memberships.npz"):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds a {name} from something else, or has lost its "
                        f"config.json. {cure}, or delete this one"
                    )
            return
        stored = self._stored()
        before = stored["config"]
        if changed := _changed(before, config):
            name, before = changed[0], LACKED | before
            raise InputError(
                f"{self.path} holds a run with another configuration: {name} is "
                f"{before[name]!r} there and {config.get(name)!r} here. {cure}"
            )
        if stored["fingerprint"] != fingerprint:
            raise InputError(f"{self.path} holds a run on other data, or the data changed. {cure}")

    @contextmanager
    def claimed(self, config: Config, fingerprint: str) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is training in {self.path}. Wait for it") from None
        try:
            self.check(config, fingerprint)
            _files.remove_partial_files(self.path)
            if not self.config_file.exists():
                content = {"format": FORMAT, "config": config, "fingerprint": fingerprint}
                _files.write_json(self.config_file, content)
            yield
        finally:
            lock.release()

    def save_groups(self, estimate: GroupEstimate, validation: Validation, **more: Any) -> None:
        write_arrays(
            self.memberships_file,
            format=FORMAT,
            train=estimate.memberships,
            val=validation.memberships,
            train_counts=validation.train_counts,
            figures=json.dumps(estimate_figures(estimate)),
            **more,
        )

    def load_groups(self) -> dict[str, Any]:
        """The arrays train, val and train_counts, and the estimate's entries in a summary."""
        try:
            arrays = read_arrays(self.memberships_file, "format", *_GROUP_ARRAYS)
        except InputError as error:
            raise InputError(
                f"{self.memberships_file} is damaged. Delete it and run the same command again"
            ) from error
        _files.check_format(self.memberships_file, arrays.pop("format").item(), FORMAT)
        return arrays | {"figures": json.loads(arrays["figures"].item())}

    def save_checkpoint(self, progress: Progress, about: dict[str, Any]) -> None:
        content = {field.name: getattr(progress, field.name) for field in fields(progress)}
        with _files.atomic_write(self.checkpoint_file) as file:
            write_torch_file(file, {"format": FORMAT, "about": about, **content})
        lines = "".join(json.dumps(record) + "\n" for record in progress.records)
        _files.write_text(self.path / "results.jsonl", lines)

    def load_checkpoint(self) -> tuple[Progress, dict[str, Any]]:
        """The progress, and what prediction needs besides the weights."""
        import torch

        from wgdro_plugin.models._network import as_arrays

        path = self.checkpoint_file
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not verify checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
            content = dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # zipfile, pickle and torch each have several kinds
            raise InputError(
                f"{path} is damaged, or holds more than tensors and plain values. Restore it, or "
                "delete it and any summary.json beside it, and train again"
            ) from error
        _files.check_format(path, content.pop("format", None), FORMAT)
        about = content.pop("about")
        content["model"] = as_arrays(content["model"])
        return Progress(**content), about
