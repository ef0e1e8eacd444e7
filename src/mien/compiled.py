"""How all of mien's compiled loops are compiled, and kept on disk."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that lets loops vectorise, without the flags that assume NaN and infinity away.
FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL."""
    dispatcher = numba.njit(function, nogil=True, fastmath=FAST_MATH, error_model="numpy")
    return cast(Function, cached(dispatcher))


def exact_kernel(function: Function) -> Function:
    """A `kernel` that rounds exactly as it is written."""
    return cast(Function, cached(numba.njit(function, nogil=True, error_model="numpy")))


def cached(dispatcher: Any) -> Any:
    """numba's `cache=True`, but quicker to load, and no error where nothing can be written."""
    try:
        dispatcher._cache = _Cache(dispatcher.py_func)
    except RuntimeError:
        _warn_of_no_cache()
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy. Compiled code needs neither.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    logger.warning(
        "Compiled code cannot be saved, so every run compiles it afresh; set NUMBA_CACHE_DIR to a"
        " folder that can be written."
    )
