"""Devices, seeds, threads and progress bars."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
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
def thread_count(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def one_thread() -> AbstractContextManager[None]:
    """Sums then have one order, so figures do not depend on how many cores a run was given."""
    return thread_count(1)


def progress_bar(items: Iterable[_Item], label: str) -> Iterable[_Item]:
    """Shown by commands, on a terminal, for work that takes a while."""
    hidden = None if SHOW_PROGRESS.get() else True
    return tqdm(items, desc=label, disable=hidden, delay=0.5, leave=False)
