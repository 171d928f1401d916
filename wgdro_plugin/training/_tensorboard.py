"""The records of results.jsonl as TensorBoard's event files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wgdro_plugin._errors import InputError

_POSITION = ("step", "epoch", "weight_decay")


def check_installed() -> None:
    if not find_spec("tensorboard"):
        raise InputError(
            "tensorboard is not installed. Run `pip install '.[tensorboard]'` in wgdro's folder"
        )


@contextmanager
def log(
    run_folder: Path, group_names: list[str], is_on: bool = True
) -> Iterator[Callable[[list[dict[str, Any]]], None]]:
    """A function of all records so far. It starts afresh, so a resumed run shows none twice."""
    if not is_on:
        yield lambda records: None
        return
    from torch.utils.tensorboard import SummaryWriter

    folder, n_written = run_folder / "tensorboard", 0
    for stale in folder.glob("events.out.tfevents.*.wgdro"):
        stale.unlink()

    def show(records: list[dict[str, Any]]) -> None:
        nonlocal n_written
        for number, record in enumerate(records[n_written:], n_written):
            step = record.get("step", record.get("epoch", number))
            head = f", weight_decay {record['weight_decay']}" if "weight_decay" in record else ""
            for tag, value in _scalars(record, group_names).items():
                writer.add_scalar(tag + head, value, int(step))
        n_written = len(records)
        writer.flush()

    with SummaryWriter(str(folder), filename_suffix=".wgdro") as writer:
        yield show


def _scalars(record: dict[str, Any], group_names: list[str]) -> dict[str, float]:
    scalars: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, list):
            is_named = len(value) == len(group_names)
            names = group_names if is_named else [f"group {i}" for i in range(len(value))]
            scalars |= {f"{key}/{name}": v for name, v in zip(names, value, strict=True)}
        elif key not in _POSITION:
            scalars[f"{key}/all rows"] = value
    return {tag: value for tag, value in scalars.items() if isinstance(value, int | float)}
