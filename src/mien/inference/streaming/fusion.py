"""Many calls of compiled kernels as one. Entering a kernel from Python costs more than most do."""

import ctypes
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, starmap
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import is_jitted

Call = Callable[[], object]

_WORD = ir.IntType(64)
_FEWEST = 8
"""Shorter runs of kernels do not repay the milliseconds that compiling takes."""


def fuse(calls: Sequence[Call]) -> list[Call]:
    """The same work, with each run of `partial(kernel, ...)` as a single call.

    Such a kernel takes arrays, numbers and tuples of them. It returns nothing and never raises.
    """
    fused: list[Call] = []
    for compiled, group in groupby(calls, lambda call: is_jitted(getattr(call, "func", None))):
        run = list(group)
        fused += [_compile(run)] if compiled and len(run) >= _FEWEST else run
    return fused


@global_compiler_lock  # type: ignore[untyped-decorator]
def _compile(calls: Sequence[partial[None]]) -> Call:
    """A function that calls each kernel at its address, with its arguments as constants."""
    context, name = cpu_target.target_context, f"fused_{uuid.uuid4().hex}"
    library = context.codegen().create_library(name)
    module = library.create_ir_module(name)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), name)
    builder = ir.IRBuilder(function.append_basic_block())
    # numba's functions first take a place for their result and one for an exception.
    unread = builder.alloca(_WORD), builder.alloca(_WORD)
    for call in calls:
        given = tuple(map(numba.typeof, call.args))
        signature = context.typing_context.resolve_function_type(numba.typeof(call.func), given, {})
        compiled = call.func.overloads[signature.args]  # type: ignore[attr-defined]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        kind = context.call_conv.get_function_type(signature.return_type, signature.args)
        places = map(builder.bitcast, unread, kind.args)
        values = starmap(_constant, zip(kind.args[2:], _flattened(call.args), strict=True))
        builder.call(builder.inttoptr(_WORD(address), kind.as_pointer()), [*places, *values])
    builder.ret_void()
    library.add_ir_module(module)
    native: Any = ctypes.CFUNCTYPE(None)(library.get_pointer_to_function(name))
    native.owners = library, calls  # It holds only the addresses of their code and arrays.
    return native  # type: ignore[no-any-return]


def _flattened(value: Any) -> list[float]:
    """The scalars that numba passes for `value`. An array goes without its owner and its parent."""
    if isinstance(value, tuple):
        return [scalar for part in value for scalar in _flattened(part)]
    if isinstance(value, np.ndarray):
        return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
    return [np.asarray(value).item()]


def _constant(kind: ir.Type, scalar: float) -> ir.Value:
    return _WORD(scalar).inttoptr(kind) if kind.is_pointer else kind(scalar)
