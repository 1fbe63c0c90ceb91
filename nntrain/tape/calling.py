"""A kernel call as machine words: the address of `int entry(int64 *words)`, then its words."""

import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir

from nntrain.kernels import Kernel

_FORMATS = {"double": "d", "float": "f4x", "i8": "b7x", "i32": "i4x"}


def encoded(kernel: Kernel, arguments: tuple[Any, ...]) -> list[int]:
    if kernel.signature is None:
        kinds = tuple(map(kernel.compiled.typeof_pyval, arguments))
    else:
        (kinds,) = kernel.compiled.signatures
    address, layout, _ = _entry(kernel.compiled, kinds)
    return [address, *memoryview(layout.pack(*_flattened(arguments))).cast("q")]


def _flattened(values: tuple[Any, ...]) -> Iterator[Any]:
    """As Numba passes them. Arrays go without an owner, so no references are counted."""
    for value in values:
        if isinstance(value, np.ndarray):
            address = value.__array_interface__["data"][0]
            yield from (0, 0, value.size, value.itemsize, address, *value.shape, *value.strides)
        elif isinstance(value, tuple):
            yield from _flattened(value)
        elif isinstance(value, int | float | np.number):
            yield value
        else:
            yield ctypes.cast(value, ctypes.c_void_p).value


@functools.cache
def _entry(dispatcher: Any, kinds: tuple[Any, ...]) -> tuple[int, struct.Struct, Any]:
    """Its address, the layout of its words, and the engine that must outlive it."""
    dispatcher.compile(kinds) if kinds not in dispatcher.overloads else None
    compiled = dispatcher.overloads[kinds]
    native = compiled.target_context.call_conv.get_function_type(numba.void, kinds)
    target = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    word, module = ir.IntType(64), ir.Module()
    entry = ir.Function(module, ir.FunctionType(native.return_type, [word.as_pointer()]), "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    # Numba's first two parameters are places for the result and for an error.
    given = [builder.bitcast(builder.alloca(word, 32), kind) for kind in native.args[:2]]
    for index, kind in enumerate(native.args[2:]):
        place = builder.gep(entry.args[0], [word(index)])
        given.append(builder.load(builder.bitcast(place, kind.as_pointer())))
    builder.ret(builder.call(builder.inttoptr(word(target), native.as_pointer()), given))

    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        opt=0, jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    layout = struct.Struct("".join(_FORMATS.get(str(kind), "q") for kind in native.args[2:]))
    return engine.get_function_address("entry"), layout, engine
