"""Devices, seeds, threads and progress bars. Importing this loads no torch."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

if TYPE_CHECKING:
    import torch

_Item = TypeVar("_Item")
SHOW_PROGRESS = ContextVar("show_progress", default=False)  # commands turn it on


def default_device() -> "torch.device":
    import torch

    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def gains_from_bfloat16() -> bool:
    import torch

    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def fast_inference() -> Iterator[None]:
    import torch

    kind = default_device().type
    with torch.inference_mode(), torch.autocast(kind, torch.bfloat16, gains_from_bfloat16()):
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random stream as it was."""
    import torch

    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@contextmanager
def thread_count(count: int) -> Iterator[None]:
    """It limits the libraries that are loaded already, so import torch first if it is used."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(threadpool_limits(count))
        yield


def one_thread() -> AbstractContextManager[None]:
    """Sums then have one order, so figures do not depend on how many cores a run was given."""
    return thread_count(1)


def progress_bar(items: Iterable[_Item], label: str) -> Iterable[_Item]:
    """Shown by commands, for work that takes a while; in a log, seldom."""
    on_terminal = getattr(sys.stderr, "isatty", lambda: True)()  # a host's Tee has no isatty
    pace = {"delay": 0.5} if on_terminal else {"delay": 10, "mininterval": 10}
    return tqdm(items, desc=label, disable=not SHOW_PROGRESS.get(), leave=False, **pace)
