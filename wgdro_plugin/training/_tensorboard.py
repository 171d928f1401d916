"""The records of results.jsonl as TensorBoard's event files."""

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


class Board:
    """It starts afresh, so that a resumed run shows no record twice."""

    def __init__(self, run_folder: Path, group_names: list[str]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        folder = run_folder / "tensorboard"
        for stale in folder.glob("events.out.tfevents.*.wgdro"):
            stale.unlink()
        self._writer = SummaryWriter(str(folder), filename_suffix=".wgdro")
        self._names, self._n_written = group_names, 0

    def show(self, records: list[dict[str, Any]]) -> None:
        """`records` are all so far."""
        for number, record in enumerate(records[self._n_written :], self._n_written):
            step = record.get("step", record.get("epoch", number))
            head = f", weight_decay {record['weight_decay']}" if "weight_decay" in record else ""
            for tag, value in self._scalars(record).items():
                self._writer.add_scalar(tag + head, value, int(step))
        self._n_written = len(records)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _scalars(self, record: dict[str, Any]) -> dict[str, float]:
        scalars: dict[str, Any] = {}
        for key, value in record.items():
            if isinstance(value, list):
                is_named = len(value) == len(self._names)
                names = self._names if is_named else [f"group {i}" for i in range(len(value))]
                scalars |= {f"{key}/{name}": v for name, v in zip(names, value, strict=True)}
            elif key not in _POSITION:
                scalars[f"{key}/all rows"] = value
        return {tag: value for tag, value in scalars.items() if isinstance(value, int | float)}
