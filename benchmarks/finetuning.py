"""The tables of docs/model_benchmarks.md: each fine-tuned figure beside its frozen control.

python benchmarks/finetuning.py waterbirds ROOT_DIR --output_dir out [--image_size 64 --epochs 2]
python benchmarks/finetuning.py mnist MNIST/raw --output_dir out
python benchmarks/finetuning.py cebab cebab.csv --output_dir out

Finished runs are found again, so it can be stopped and started.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from sweeps._names import run_name
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._run import train_run

RESNET = "resnet18.a1_in1k"
NOISY = "uniform:0.3"


def waterbirds(args):
    data = {"dataset": "waterbirds", "root_dir": args.data, "backbone": RESNET, "image_size": 96}
    return data, {}, [("WGDRO_EM", NOISY), ("GroupDRO", NOISY)]


def mnist(args):
    table = coloured_digits(Path(args.data), args.output_dir / "digits")
    columns = {"image_column": "file", "target": "y", "attribute": "colour", "test_groups": "given"}
    data = {"data": str(table), **columns, "backbone": RESNET, "image_size": 32, "crop": "center"}
    return data, {"augment": "crop"}, [("WGDRO_EM", NOISY), ("GroupDRO", "none")]


def cebab(args):
    columns = {"text_column": "review", "target": "sentiment", "attribute": "service"}
    data = {"data": args.data, **columns, "test_groups": "given"}
    rows = product(["WGDRO_EM", "GroupDRO", "ERM"], ["attribute:0.3", "none"])
    return data | {"backbone": "sentence-transformers/all-MiniLM-L6-v2"}, {}, list(rows)


def coloured_digits(raw, folder):
    """The class is whether a digit is 5 or more. In training, 95% have their class's colour."""
    table = folder / "digits.csv"
    if table.exists():
        return table
    split = np.repeat(["train", "val", "test"], [4000, 1000, 3000])
    rng = np.random.default_rng(0)
    rows = rng.choice(60_000, len(split), replace=False)
    images = np.fromfile(raw / "train-images-idx3-ubyte", np.uint8)[16:].reshape(-1, 28, 28)[rows]
    y = (np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8)[8:][rows] >= 5).astype(int)
    colour = y ^ (rng.random(len(y)) < np.where(split == "train", 0.05, 0.5))
    folder.mkdir(parents=True, exist_ok=True)
    files = [f"{row}.png" for row in range(len(y))]
    for file, image, channel in zip(files, images, colour, strict=True):
        Image.fromarray(image[..., None] * np.eye(3, dtype=np.uint8)[channel]).save(folder / file)
    colours = np.array(["red", "green"])[colour]
    frame = pd.DataFrame({"file": files, "y": y, "colour": colours, "split": split})
    frame.to_csv(table, index=False)
    return table


def run(given, output_dir):
    """The worst group's and the average test accuracy, in percent."""
    config, began = resolve_config(given), time.process_time()
    summary, was_done = train_run(config, output_dir / run_name(config))
    if not was_done:
        score, seconds = summary["selection"]["score"], time.process_time() - began
        print(f"{run_name(config)}: validation {score:.1%}, {seconds:.0f} s of CPU", flush=True)
    return [100 * summary["test"][f"{name}_accuracy"] for name in ("worst_group", "average")]


def cell(figures):
    worst, average = np.transpose(figures)
    each = f" ({', '.join(f'{figure:.1f}' for figure in worst)})" if len(worst) > 1 else ""
    return f"{worst.mean():.1f}{each} | {average.mean():.1f}"


def main():
    tasks = {task.__name__: task for task in (waterbirds, mnist, cebab)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--algorithms", nargs="+")
    parser.add_argument("--backbone")
    for name in ("--image_size", "--epochs", "--trained_stages"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    data, recipe, rows = tasks[args.task](args)
    data |= {k: v for k in ("backbone", "image_size") if (v := vars(args)[k])}
    recipe |= {"finetune": True, "epochs": args.epochs, "trained_stages": args.trained_stages}
    lines = ["| algorithm | noise | frozen | its average | fine-tuned | its average |"]
    lines.append("|---|---|--:|--:|--:|--:|")
    for algorithm, noise in rows:
        if algorithm in (args.algorithms or [algorithm]):
            given = data | {"algorithm": algorithm, "group_noise": noise}
            cells = [
                cell([run(given | more | {"seed": s}, args.output_dir) for s in range(args.seeds)])
                for more in ({}, recipe)
            ]
            lines.append(f"| {algorithm} | `{noise}` | {' | '.join(cells)} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
