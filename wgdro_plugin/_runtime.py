"""Devices, seeds, threads and progress bars."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

_Item = TypeVar("_Item")
SHOW_PROGRESS = ContextVar("show_progress", default=False)  # commands turn it on


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random stream as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then have one order, so figures do not depend on how many cores a run was given."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


def progress_bar(items: Iterable[_Item], label: str) -> Iterable[_Item]:
    """Shown by commands, on a terminal, for work that takes a while."""
    hidden = None if SHOW_PROGRESS.get() else True
    return tqdm(items, desc=label, disable=hidden, delay=0.5, leave=False)
