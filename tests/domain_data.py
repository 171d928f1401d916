"""Small series for the tests of unseen domains."""

import numpy as np
import pandas as pd


def waves_file(folder, n=240, side=()):
    """The class is a frequency, and each of four domains adds a level of its own."""
    rng = np.random.default_rng(0)
    y, domain = rng.integers(3, size=n), np.arange(n) % 4
    x = 0.3 * rng.normal(size=(n, 2, 16))
    x[:, 0] += np.sin(np.arange(16) * (1 + y[:, None]) * np.pi / 8)
    x[:, 1] += domain[:, None]
    if side:
        x = x[:, :, None].repeat(side, 2)
    np.savez(folder / "waves.npz", x=x, y=y, attribute=np.array(list("abcd"))[domain])
    return folder / "waves.npz"


def hourly(n=400):
    """`level` is 10 times the last hour's `wind`, so a window foretells it."""
    wind = np.random.default_rng(0).normal(size=n + 1).round(3)
    times = pd.date_range("2020-01-01", periods=n, freq="h")
    return pd.DataFrame({"time": times, "wind": wind[1:], "level": 10 * wind[:-1]})
