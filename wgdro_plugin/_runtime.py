"""Devices, seeds, threads and progress bars. Importing this loads no torch."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

if TYPE_CHECKING:
    import torch

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")
_PREFETCHED_BATCHES = 2
SHOW_PROGRESS = ContextVar("show_progress", default=False)  # commands turn it on
_MAY_ROUND = ContextVar("may_round", default=True)
_waiting_for_torch: list[Callable[[], None]] = []  # thread limits that began before its import


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@cache
def count_gpus() -> int:
    """Torch also counts those that CUDA cannot use, as under a driver that is too old."""
    import torch

    visible = torch.cuda.device_count()
    if visible and not torch.cuda.is_available():
        logging.getLogger(__name__).warning(
            "CUDA cannot use the GPU, so the CPU does the work. See: wgdro doctor"
        )
        return 0
    return visible


def default_device() -> "torch.device":
    import torch

    _limit_torch()
    return torch.device("cuda" if count_gpus() else "cpu")


def on_device(array: Any) -> "torch.Tensor":
    """From pinned memory, so that the copy to a GPU does not hold up the caller."""
    import torch

    tensor = torch.as_tensor(array)
    return tensor.pin_memory().cuda(non_blocking=True) if count_gpus() else tensor


def prefetched(make: Callable[[_Item], _Made], items: Iterable[_Item]) -> Iterator[_Made]:
    """`map`, with the next few results made in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming: deque[Future[_Made]] = deque()
        for item in items:
            coming.append(pool.submit(make, item))
            if len(coming) > _PREFETCHED_BATCHES:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)


@contextmanager
def full_precision() -> Iterator[None]:
    """No bfloat16 inside the block."""
    token = _MAY_ROUND.set(False)
    try:
        yield
    finally:
        _MAY_ROUND.reset(token)


def gains_from_bfloat16() -> bool:
    import torch

    if not _MAY_ROUND.get():
        return False
    if count_gpus():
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

    _limit_torch()
    with torch.random.fork_rng(devices=range(count_gpus())):
        torch.manual_seed(seed)
        yield


@contextmanager
def deterministic() -> Iterator[None]:
    """On a GPU, choose kernels that sum in one order. Torch warns of an operation without one."""
    import torch

    with ExitStack() as stack:
        if count_gpus() and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            stack.callback(
                setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark
            )
            stack.callback(torch.use_deterministic_algorithms, False)
            torch.backends.cudnn.benchmark = False
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield


@contextmanager
def thread_count(count: int) -> Iterator[None]:
    """It limits the libraries that are loaded already, and torch from when we first use it."""
    with ExitStack() as stack:

        def limit() -> None:
            torch = sys.modules["torch"]
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)

        _waiting_for_torch.append(limit)
        _limit_torch()
        stack.enter_context(threadpool_limits(count))
        try:
            yield
        finally:
            if limit in _waiting_for_torch:
                _waiting_for_torch.remove(limit)


def _limit_torch() -> None:
    while _waiting_for_torch and "torch" in sys.modules:
        _waiting_for_torch.pop(0)()


def one_thread() -> AbstractContextManager[None]:
    """Sums then have one order, so figures do not depend on how many cores a run was given."""
    return thread_count(1)


def progress_bar(items: Iterable[_Item], label: str) -> Iterable[_Item]:
    """Shown by commands, for work that takes a while; in a log, seldom."""
    on_terminal = getattr(sys.stderr, "isatty", lambda: True)()  # a host's Tee has no isatty
    pace = {"delay": 0.5} if on_terminal else {"delay": 10, "mininterval": 10}
    return tqdm(items, desc=label, disable=not SHOW_PROGRESS.get(), leave=False, **pace)
