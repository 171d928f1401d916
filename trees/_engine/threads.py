"""Sharing work among threads. No result depends on how it is shared."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

import joblib

FEWEST_CELLS = 200_000  # waking a thread costs about as much as a tenth of these

Task = TypeVar("Task")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None) -> int:
    """None is every core, unless OMP_NUM_THREADS, which joblib sets in its workers, says fewer."""
    cores = joblib.cpu_count()
    if n_jobs is None:
        cap = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(cores, int(cap))) if cap.isdigit() else cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


class Threads:
    def __init__(self, n_jobs: int | None = 1) -> None:
        self.count = 1 if n_jobs == 1 else count_threads(n_jobs)
        self._pool = ThreadPoolExecutor(self.count)  # starts no thread until it has work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterable[Result]:
        return map(work, tasks) if self.count == 1 else self._pool.map(work, tasks)

    def start(self, work: Callable[..., None], *arguments: object) -> Future[None]:
        return self._pool.submit(work, *arguments)

    def worth(self, n_tasks: int, *, cells: int) -> int:
        """How many threads pay their way on tasks with this many cells in all."""
        return max(1, min(self.count, n_tasks, 2 * cells // FEWEST_CELLS))

    def share(
        self, work: Callable[[int, int, int], None], first: int, last: int, *, cells: int
    ) -> None:
        """Call `work(thread, start, stop)` on pieces of the range, if `cells` make it worth it."""
        n_pieces = self.worth(last - first, cells=cells)
        edges = [first + (last - first) * i // n_pieces for i in range(n_pieces + 1)]
        others = [self.start(work, i, *edges[i : i + 2]) for i in range(1, n_pieces)]
        work(0, edges[0], edges[1])
        for other in others:
            other.result()
