"""Holds the BLAS of NumPy and SciPy to a runtime's threads.

Their thread count belongs to the whole process. So it is the least that any running kernel allows,
and is put back when none runs.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tensorlet.core.dtypes import Array
from tensorlet.core.locks import imported_on_use, new_lock
from tensorlet.core.machine import visible_cpus

Result = TypeVar("Result")

_LEAST_SHARED_SIZE = 256  # elements; BLAS keeps work on smaller operands to one thread
_LEAST_SPLIT_SIZE = 1 << 14  # a millisecond or so of decompositions
_MOST_UNSHARED_ROWS = 32

_lock = new_lock()
_allowances: list[int] = []
_own_counts: dict[Any, int] = {}


def within_threads(threads: int, kernel: Callable[..., Result]) -> Callable[..., Result]:
    if threads >= visible_cpus():
        return kernel

    def bounded(*inputs: Any) -> Result:
        if not any(map(_may_be_shared, inputs)):
            return kernel(*inputs)
        try:
            _change(_allowances.append, threads)
            return kernel(*inputs)
        finally:
            _change(_allowances.remove, threads)

    return bounded


def over_threads(function: Callable[[Array], Result], matrices: Array) -> list[Result]:
    """A function's results for parts of a batch, whose matrices BLAS would take one by one."""
    is_worthwhile = matrices.size >= _LEAST_SPLIT_SIZE and matrices.shape[-1] <= _MOST_UNSHARED_ROWS
    count = min(visible_cpus(), *_allowances, len(matrices)) if is_worthwhile else 1
    if count == 1 or matrices.ndim < 3:
        return [function(matrices)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, np.array_split(matrices, count)))


def _may_be_shared(value: Any) -> bool:
    return (
        getattr(value, "size", 0) >= _LEAST_SHARED_SIZE
        and hasattr(value, "ndim")
        and not value.dtype.hasobject
    )


def _change(edit: Callable[..., None], *arguments: int) -> None:
    with _lock:
        edit(*arguments)
        if _allowances and not _own_counts:
            libraries = _libraries("scipy.linalg" in sys.modules)
            _own_counts.update((each, each.get_num_threads() or 1) for each in libraries)
        for library, count in _own_counts.items():
            library.set_num_threads(min([count, *_allowances]))
        if not _allowances:
            _own_counts.clear()


@functools.cache
def _libraries(has_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so the search is made again once that is loaded."""
    imported_on_use.add("threadpoolctl")
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


# The threads that were running kernels do not exist in a forked child.
os.register_at_fork(after_in_child=lambda: _change(_allowances.clear))
