"""A run's folder. docs/formats.md describes its files."""

import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wgdro_plugin import __version__, _files
from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import Config
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.groups._report import estimate_figures
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.migrations._steps import FORMAT, upgraded
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._identity import Record, changed_methods, read_record, revisions_of
from wgdro_plugin.training._loop import Progress
from wgdro_plugin.training._torch_file import write_torch_file

_GROUP_ARRAYS = ("train", "val", "train_counts", "figures")
_RESULTS = (
    "summary.json",
    "results.jsonl",
    "checkpoint.pt",
    "memberships.npz",
    "test_predictions.npz",
)
_CURE = "Choose another output_dir"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.json"
        self.memberships_file = self.path / "memberships.npz"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.summary_file = self.path / "summary.json"

    def config_for(self, given: Config) -> Config:
        """The settings of this command. A stored run keeps the defaults that it began with."""
        config = resolve_config(given)
        if not self.config_file.is_file():
            return config
        stored = read_record(self.path)
        self._refuse(stored, config, stored.conflicts(config, given))
        resumed = stored.resumed(config)
        self.check(resumed)
        if kept := stored.other_defaults(config):
            logging.getLogger(__name__).warning(
                f"{self.path} keeps the defaults that it began with: {', '.join(kept)}. "
                "For today's, choose another output_dir"
            )
        return resumed

    def check(self, config: Config) -> None:
        """Refuse a folder that belongs to another run, or whose run cannot be continued."""
        if not self.summary_file.exists():
            check_folder(self.path, "wgdro train")
        if not self.config_file.exists():
            for name in _RESULTS:
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds a {name} from something else, or has lost its "
                        f"config.json. {_CURE}, or delete this one"
                    )
            return
        stored, today = read_record(self.path), revisions_of(config)
        self._refuse(stored, config, stored.conflicts(config, stored.config))
        if edited := stored.edited_plugins(today):
            raise InputError(f"the plugin {edited[0]} has changed since {self.path} began. {_CURE}")
        if not self.summary_file.exists() and (changed := changed_methods(stored.revisions, today)):
            raise InputError(
                f"the run in {self.path} cannot be continued: wgdro {stored.version} began it, and "
                f"{changed[0]} has changed since. {_CURE}, or finish it with that version"
            )

    def _refuse(self, stored: Record, config: Config, conflicts: list[str]) -> None:
        if conflicts:
            name = conflicts[0]
            raise InputError(
                f"{self.path} holds a run with another configuration: {name} is "
                f"{stored.config.get(name)!r} there and {config.get(name)!r} here. {_CURE}"
            )

    def check_data(self, fingerprint: str) -> None:
        stored = read_record(self.path) if self.config_file.exists() else None
        if stored and stored.fingerprint != fingerprint:
            is_ours = stored.version == __version__
            read = "" if is_ours else f", or wgdro {stored.version} read it otherwise"
            raise InputError(
                f"{self.path} holds a run on other data, or the data changed{read}. {_CURE}"
            )

    @contextmanager
    def claimed(self, config: Config, chosen: list[str], fingerprint: str) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is training in {self.path}. Wait for it") from None
        try:
            self.check(config)
            self.check_data(fingerprint)
            _files.remove_partial_files(self.path)
            if not self.config_file.exists():
                record = {"format": FORMAT, "version": __version__, "fingerprint": fingerprint}
                record |= {"config": config, "chosen": chosen, "revisions": revisions_of(config)}
                _files.write_json(self.config_file, record)
            yield
        finally:
            lock.release()

    def save_groups(self, groups: Groups, validation: Validation, **more: Any) -> None:
        write_arrays(
            self.memberships_file,
            format=FORMAT,
            train=groups.memberships,
            val=validation.memberships,
            train_counts=validation.train_counts,
            figures=json.dumps(estimate_figures(groups.estimate)),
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
        plain = {"format": arrays["format"].item(), "figures": json.loads(arrays["figures"].item())}
        return upgraded("memberships", arrays | plain, self.memberships_file)

    def save_checkpoint(self, progress: Progress, about: dict[str, Any]) -> None:
        content = {field.name: getattr(progress, field.name) for field in fields(progress)}
        lines = "".join(json.dumps(record) + "\n" for record in progress.records)
        with _files.written_together(), _files.atomic_write(self.checkpoint_file) as file:
            write_torch_file(file, {"format": FORMAT, "about": about, **content})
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
        del upgraded("checkpoint", content, path)["format"]
        about = content.pop("about")
        content["model"] = as_arrays(content["model"])
        return Progress(**content), about
