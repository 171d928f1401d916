"""A leaderboard submission: one file of predictions for each dataset, split and seed."""

import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import atomic_write, written_together
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin.data.wilds._catalog import benchmark
from wgdro_plugin.data.wilds._file_names import official_name, write_predictions
from wgdro_plugin.training._summary import read_summary

_NAME = re.compile(r"(.+)_split:(.+)_(?:seed:(0|[1-9]\d*)|fold:[A-E])_epoch:best_pred\.csv")
_FORM = "<dataset>_split:<split>_seed:<n>_epoch:best_pred.csv"
# The seed, places, and what only concerns logs and evaluation, here and in run_expt.py.
_MAY_DIFFER = re.compile(
    r"seed|memberships|tensorboard|device|download|resume|progress_bar|no_group_logging|"
    r".*_(dir|path)|(eval|evaluate|log|save)_.*|.*(wandb|loader_kwargs).*"
)


@dataclass
class Entry:
    """One dataset's part of a submission."""

    dataset: str
    found: dict[tuple[str, int], Path] = field(default_factory=dict)  # by split and seed

    @property
    def seeds(self) -> list[int]:
        required = benchmark(self.dataset).n_seeds
        return list(range(required)) if required else sorted({seed for _, seed in self.found})

    @property
    def files(self) -> list[Path]:
        return [path for (_, seed), path in self.found.items() if seed in self.seeds]

    def title(self) -> str:
        if len(self.seeds) == 1:
            return f"{self.dataset}: percent, one seed"
        return f"{self.dataset}: percent, mean (sample deviation) of {len(self.seeds)} seeds"

    def notes(self) -> list[str]:
        if benchmark(self.dataset).n_seeds is None:
            return [f"{self.dataset} has no leaderboard, so any seeds are accepted."]
        extra = sorted({seed for _, seed in self.found} - set(self.seeds))
        return [f"Left out, as the leaderboard does not take them: {_seeds(extra)}."] * bool(extra)

    def scores(self, root_dir: str) -> dict[str, dict[str, Any]]:
        """By split, each metric's mean and `_std`, as WILDS's evaluate.py gives them."""
        from wgdro_plugin.data.wilds._dataset import official_metrics, split_names
        from wgdro_plugin.data.wilds._folder import open_wilds

        _check_one_experiment(path.parent for path in self.files)
        source = open_wilds(self.dataset, root_dir)
        splits = [split for split in source.split_dict if split != "train"]
        self._check_complete(splits)
        split_of, scores = split_names(source), {}
        for split in splits:
            rows = np.flatnonzero(split_of == split)
            paths = [self.found[split, seed] for seed in self.seeds]
            predictions = [_read_predictions(path, len(rows), source.n_classes) for path in paths]
            results = [official_metrics(source, rows, predicted) for predicted in predictions]
            scores[split] = dict(_aggregated(results, benchmark(self.dataset).metrics))
        return scores

    def _check_complete(self, splits: list[str]) -> None:
        for (split, _), path in self.found.items():
            if split not in splits:
                raise InputError(
                    f"{path} is for the split {split}, and a submission of {self.dataset} has "
                    f"{', '.join(splits)}. Remove or rename the file"
                )
        absent = [seed for seed in self.seeds if all((s, seed) not in self.found for s in splits)]
        if absent:
            raise InputError(
                f"{self.dataset} takes seeds 0 to {self.seeds[-1]}, and there is no run with "
                f"{_seeds(absent)}. Train with --seed {absent[0]}, or name the folder of that run"
            )
        for split in splits:
            if absent := [seed for seed in self.seeds if (split, seed) not in self.found]:
                raise InputError(
                    f"{self.dataset} has no predictions for the split {split} with "
                    f"{_seeds(absent)}. Restore the file, or evaluate that run on all splits"
                )


def find_entries(folders: list[str], output_dir: str | None) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for path in dict.fromkeys(p for folder in folders for p in _files_in(Path(folder), output_dir)):
        named = _NAME.fullmatch(official_name(path))
        if named:
            benchmark(named[1])
        if not named or named[3] is None:
            raise InputError(f"the name of {path} is not {_FORM}. Rename or remove the file")
        entry = entries.setdefault(named[1], Entry(named[1]))
        other = entry.found.setdefault((named[2], int(named[3])), path)
        if other != path:
            raise InputError(
                f"{other.parent} and {path.parent} both hold {path.name}. Name only the runs of "
                "one experiment"
            )
    return [entries[name] for name in sorted(entries)]


def write_submission(entries: list[Entry], output_dir: str) -> Path:
    """Returns what to submit: the folder or, where it cannot hold the names, a zip file in it."""
    root = Path(output_dir)
    texts = {root / e.dataset / official_name(p): p.read_text() for e in entries for p in e.files}
    for path in (path for entry in entries for path in root.glob(f"{entry.dataset}/[!.]*_split*")):
        if path.read_text(errors="replace") != texts.get(path.parent / official_name(path)):
            raise InputError(f"{path} belongs to another submission. Choose another output_dir")
    check_folder(root, "wgdro leaderboard")
    with written_together():
        paths = [write_predictions(path, text) for path, text in texts.items()]
    if paths == list(texts):
        return root
    with atomic_write(root / "submission.zip") as file, ZipFile(file, "w") as archive:
        for path in sorted(root.glob("*/*best_pred.csv")):
            archive.write(path, f"{path.parent.name}/{official_name(path)}")
    return root / "submission.zip"


def _files_in(folder: Path, output_dir: str | None) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Name the folders of finished runs")
    folder = folder.resolve()
    paths = sorted(folder.rglob("*best_pred.csv"))
    if output_dir and folder in (output := Path(output_dir).resolve()).parents:
        paths = [path for path in paths if path.parent.parent != output]  # an earlier gathering
    if not paths:
        raise InputError(
            f"{folder} holds no file named {_FORM}. Name the folders of finished runs of "
            "`wgdro train --dataset` or run_expt.py"
        )
    return paths


def _check_one_experiment(folders: Iterable[Path]) -> None:
    """A mean over different methods or noise levels would be a wrong number."""
    runs = [(folder, found) for folder in dict.fromkeys(folders) if (found := _settings(folder))]
    for folder, settings in runs:
        first_folder, first = runs[0]
        for name in first | settings:
            if _MAY_DIFFER.fullmatch(name) or first.get(name) == settings.get(name):
                continue
            raise InputError(
                f"{name} is {first.get(name, 'not set')} in {first_folder} and "
                f"{settings.get(name, 'not set')} in {folder}. Name only runs that differ in "
                "their seed alone"
            )


def _settings(folder: Path) -> dict[str, Any]:
    if (folder / "summary.json").exists():
        summary = read_summary(folder / "summary.json")
        revisions = {f"the revision of {k}": v for k, v in summary["revisions"].items()}
        return summary["config"] | revisions
    if (folder / "log.txt").exists():
        log = (folder / "log.txt").read_text(errors="replace")
        _check_finished(folder, log)
        header = re.findall(r"^([\w ]+): (.*)$", log.partition("\n\n")[0], re.MULTILINE)
        return {name.lower().replace(" ", "_"): value for name, value in header}
    return {}


def _check_finished(folder: Path, log: str) -> None:
    """run_expt.py writes predictions from its first epoch on. A log without one only evaluated."""
    before, _, after = log.rpartition("\nEpoch [")
    planned = re.findall(r"^N epochs: (\d+)$", before, re.MULTILINE)
    if planned and not re.match(rf"(?s){int(planned[-1]) - 1}\]:.*\nValidation \S+: ", after):
        raise InputError(
            f"the run in {folder} has not finished its {planned[-1]} epochs. Continue it with "
            "--resume or, if you stopped it on purpose, copy its predictions to another folder"
        )


def _read_predictions(path: Path, n_rows: int, n_classes: int) -> np.ndarray:
    lines = [line.strip() for line in path.read_bytes().splitlines()]
    classes = {str(label).encode(): label for label in range(n_classes)}
    for number, line in enumerate(lines, 1):
        if line and line not in classes:
            raise InputError(
                f"line {number} of {path} is {line[:30].decode(errors='replace')!r}. Give one "
                f"class from 0 to {n_classes - 1} on each line, with no header"
            )
    predictions = np.array([classes[line] for line in lines if line])
    if len(predictions) != n_rows:
        raise InputError(
            f"{path} has {len(predictions):,} predictions, and its split has {n_rows:,} rows. "
            "Check root_dir, and evaluate on the whole official split, without --frac"
        )
    return predictions


def _aggregated(
    results: list[dict[str, float]], metrics: Iterable[str]
) -> Iterator[tuple[str, float | None]]:
    for metric in metrics:
        values = [result[metric] for result in results]
        yield metric, statistics.fmean(values)
        yield f"{metric}_std", statistics.stdev(values) if len(values) > 1 else None


def _seeds(seeds: list[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
