"""How kernels are compiled, and the one machine instruction that numba does not offer."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from wgdro_plugin._files import cache_root

# Kernels never allocate, so they can do without reference counts, which would double their time.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# numba notices a change only in a kernel's own file, so each state of the engine gets a folder.
_SOURCES = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
_FOLDER = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # numba's own place is inside the package, where the files would outlive an uninstall.
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(chosen or cache_root() / "kernels") / _FOLDER)
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = chosen


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a step of an inner loop into its caller."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """One array type for all callers, since each type would be compiled anew."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@intrinsic
def add_to_cell(_context: Any, cells: Any, index: Any, count: Any, weight: Any, amount: Any) -> Any:
    """`cells[index, :3] += count, weight, amount` in one vector addition; rows are 4 wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        lanes = ir.VectorType(ir.DoubleType(), 4)
        cell = builder.gep(builder.bitcast(data, lanes.as_pointer()), [arguments[1]])
        step = ir.Constant(lanes, [0.0] * 4)
        for lane, value in enumerate(arguments[2:]):
            step = builder.insert_element(step, value, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(cell, typ=lanes, align=8), step), cell, align=8)

    return numba.void(cells, numba.int64, numba.float64, numba.float64, numba.float64), generate
