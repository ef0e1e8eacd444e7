"""Pickles of plain data and NumPy arrays. Nothing else that a pickle names is imported or run.

NumPy's own constructors trust a pickle's account of memory, down to which bytes are pointers.
So a pickle gets stand-ins for them, which check what they pass on.
"""

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mien.errors import MienError
from mien.formats.limits import check_file, reading


def load_pickle(path: Path) -> object:
    check_file(path)
    with reading(path, "a pickle"), path.open("rb") as file:
        try:
            # Latin-1 keeps the bytes of Python 2's strings, which is how it stored arrays.
            return _Unpickler(file, encoding="latin1").load()
        except _RefusedError as error:
            raise MienError(
                f"{path} is refused: it names {error}, which could run code; save it again with"
                " only dicts, lists, strings, numbers and NumPy arrays."
            ) from None


class _RefusedError(Exception):
    """The name of what a pickle asked for."""


class _Dtype:
    """Numbers, strings or objects. Of the pickled state, only the byte order is taken."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO]\d+", code):
            raise ValueError(f"it has an array of type {code!r}, which is not numbers or text")
        self.checked = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.checked = self.checked.newbyteorder(state[1])


def _real(dtype: object) -> np.dtype[Any]:
    if not isinstance(dtype, _Dtype):
        raise ValueError("an array has no type")
    return dtype.checked


class _Array(np.ndarray[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, is_fortran, content = state
        real = _real(dtype)
        content = content if real.hasobject else _bytes(content)
        if len(content) != math.prod(map(int, shape)) * (
            1 if real.hasobject else real.itemsize or 1
        ):
            raise ValueError(f"an array does not hold the {shape} values that it claims")
        super().__setstate__((1, shape, real, is_fortran, content))


def _from_buffer(
    content: object, dtype: object, shape: tuple[int, ...], order: Any, axes: Any = None
) -> _Array:
    """Protocol 5's arrays. NumPy itself refuses to make objects of bytes."""
    if not isinstance(content, bytes):
        raise ValueError("an array's content is not bytes")
    flat = np.frombuffer(content, _real(dtype))
    array = flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)
    return array.view(_Array)


def _scalar(dtype: object, content: str | bytes) -> object:
    return np.frombuffer(_bytes(content), _real(dtype)).item() if content else ""


def _bytes(content: str | bytes = b"", _encoding: str = "latin1") -> bytes:
    """Protocol 2 writes bytes as Latin-1 text."""
    return content if isinstance(content, bytes) else str.encode(content, "latin1")


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": object,  # Only ever an argument of `_reconstruct`, which ignores it.
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "builtins.list": list,
    "builtins.dict": dict,
    "collections.defaultdict": lambda *_: {},
    "collections.OrderedDict": OrderedDict,
}


def _load_bytearray(unpickler: Any) -> None:
    """Read before allocating, which the standard library does the other way round."""
    size = int.from_bytes(unpickler.read(8), "little")
    unpickler.append(unpickler.read(size))


# The unpickler written in C allocates whatever a damaged index asks for; this one does not.
class _Unpickler(pickle._Unpickler):
    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        known_as = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{known_as}.{name}" not in _STAND_INS:
            raise _RefusedError(repr(f"{module}.{name}"[:200]))
        # A pickle can set attributes of what it is given, so it gets a wrapper of its own.
        return partial(_STAND_INS[f"{known_as}.{name}"])
