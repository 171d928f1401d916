"""Make the data of the presets in docs/model_benchmarks.md from what its makers publish."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

_SOURCE_ROWS, _UNSEEN_ROWS = 2000, 500


def dsads(folder, output):
    """Every third segment of the files aNN/pN/sNN.txt."""
    files = [path for path in sorted(folder.glob("a*/p*/s*.txt")) if int(path.stem[1:]) % 3 == 1]
    np.savez(
        output,
        x=np.stack([np.loadtxt(path, np.float32, delimiter=",").T for path in files]),
        y=[int(path.parts[-3][1:]) for path in files],
        attribute=[int(path.parts[-2][1:]) for path in files],
    )


def rotated_mnist(folder, output):
    """Each digit is in one domain. They turn clockwise, as AlignReg's transforms do."""
    from scipy.ndimage import rotate

    x, y, angle = _digits(folder, [0, 15, 30, 45, 60])
    x = [rotate(digit, -turn, reshape=False, order=1) for digit, turn in zip(x, angle, strict=True)]
    np.savez(output, x=np.stack(x)[:, None], y=y, attribute=angle)


def filtered_mnist(folder, output):
    """Each class has a faint wave of its own, at 0.9 of the highest frequency."""
    x, y, domain = _digits(folder, ["linked", "random", "absent"])
    shown = np.where(domain == "linked", y, np.random.default_rng(1).integers(10, size=len(y)))
    direction, (rows, columns) = np.pi * shown[:, None, None] / 10, np.mgrid[:28, :28]
    waves = np.cos(0.9 * np.pi * (rows * np.sin(direction) + columns * np.cos(direction)))
    x = x + 0.2 * waves * (domain != "absent")[:, None, None]
    np.savez(output, x=x[:, None].astype(np.float32), y=y, attribute=domain)


def pacs(folder, output, per_class=40):
    """A sample of the files DOMAIN/CLASS/IMAGE."""
    files = sorted(folder.resolve().glob("*/*/*.*"))
    table = pd.DataFrame(
        [(path, *path.parts[-3:-1]) for path in files], columns=["path", "domain", "class"]
    )
    table.groupby(["domain", "class"]).sample(per_class, random_state=0).to_csv(output, index=False)


def _digits(folder, domains):
    from torchvision.datasets import MNIST

    digits = MNIST(folder)
    domain = np.repeat(domains, [_SOURCE_ROWS, *[_UNSEEN_ROWS] * (len(domains) - 1)])
    rows = np.random.default_rng(0).choice(len(digits), len(domain), replace=False)
    return digits.data.numpy()[rows] / np.float32(255), digits.targets.numpy()[rows], domain


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (dsads, rotated_mnist, filtered_mnist, pacs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=makers)
    parser.add_argument("folder", type=Path, help="for MNIST, the one that holds MNIST/raw")
    parser.add_argument("output", help="a .npz file; for pacs, a .csv file")
    args = parser.parse_args()
    makers[args.preset](args.folder, args.output)
