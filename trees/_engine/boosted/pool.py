"""Threads that share the work on a node from inside the kernels.

Waking a Python thread takes longer than searching a small node, so the other threads wait in
`serve` for the whole fit. Whoever comes first takes a task, so none waits for an absent thread.
"""

import sys
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from trees._engine.boosted.histograms import search_block
from trees._engine.boosted.passes import pass_over_chunk
from trees._engine.boosted.state import SEARCH, Round
from trees._engine.compiled import inlined, kernel, routine
from trees._engine.memory import aligned

# The task table's rows, a cache line each: three counters, then whether each task is on offer.
_POSTED, _FINISHED, _SHUT_DOWN, _OFFERS = range(4)
# About as long as a task takes. On a busy machine, giving way sooner loses the core for far longer.
_PATIENT_LOOKS = 500_000


def new_task_table(most_tasks: int) -> np.ndarray:
    return aligned((_OFFERS + most_tasks, 8), np.dtype(np.int64))


def shut_down(tasks: np.ndarray) -> None:
    tasks[_SHUT_DOWN, 0] = 1


@routine
def run(state: Round, kind: int, node: int) -> None:
    """Do a job on a node, with whichever threads come."""
    tasks, n_tasks = state.tasks, _count_tasks(state, kind)
    state.job[0].kind, state.job[0].node = kind, node
    _swap(tasks[_FINISHED], 0)
    for task in range(n_tasks):
        _swap(tasks[_OFFERS + task], 1)
    _increment(tasks[_POSTED])
    _take_tasks(state, np.int64(0), np.int64(1))
    looks = 0
    while _read(tasks[_FINISHED]) < n_tasks:
        looks = _wait(looks)


@kernel
def serve(state: Round, thread: int, n_threads: int) -> None:
    seen = looks = 0
    while not _read(state.tasks[_SHUT_DOWN]):
        posted = _read(state.tasks[_POSTED])
        if posted == seen:
            looks = _wait(looks)
        else:
            seen, looks = posted, 0
            _take_tasks(state, thread, n_threads)


@inlined
def _wait(looks: int) -> int:
    if looks > _PATIENT_LOOKS:
        _give_way()
    return looks + 1


@inlined
def _count_tasks(state: Round, kind: int) -> int:
    return len(state.codes) if kind == SEARCH else len(state.node_sums)


@routine
def _take_tasks(state: Round, thread: int, n_threads: int) -> None:
    """Neighbours walk towards each other, so a task mostly stays with one thread and its cache.

    A late thread may count the tasks of a job that is over. So it reads the job anew for each task
    that it wins, when the job cannot change.
    """
    job, is_odd = state.job[0], thread % 2
    n_tasks = _count_tasks(state, job.kind)
    first = (thread + is_odd) * n_tasks // n_threads - is_odd
    for step in range(n_tasks):
        task = (first + (1 - 2 * is_odd) * step) % n_tasks
        if _swap(state.tasks[_OFFERS + task], 0):
            if job.kind == SEARCH:
                search_block(state, state.nodes[job.node].slot, task)
            else:
                pass_over_chunk(state, task)
            _increment(state.tasks[_FINISHED])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@intrinsic
def _read(_context: Any, line: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load_atomic(address, "seq_cst", 8, typ=ir.IntType(64))

    return numba.int64(line), generate


@intrinsic
def _swap(_context: Any, line: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("xchg", address, arguments[1], "seq_cst")

    return numba.int64(line, numba.int64), generate


@intrinsic
def _increment(_context: Any, line: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "seq_cst")

    return numba.int64(line), generate


@intrinsic
def _give_way(_context: Any) -> Any:
    """Let a thread with work have this core."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        if sys.platform != "win32":
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return numba.void(), generate
