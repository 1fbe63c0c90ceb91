"""A kernel call as machine words: the address of `int entry(int64 *words)`, then its words."""

import ctypes
import functools
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from nntrain.engine.kernels import Kernel

_FORMATS = {"double": "d", "float": "f4x", "i8": "b7x", "i32": "i4x"}
_numbers = itertools.count()


def encoded(kernel: Kernel, arguments: tuple[Any, ...]) -> list[int]:
    if kernel.signature is None:
        kinds = tuple(map(kernel.compiled.typeof_pyval, arguments))
    else:
        (kinds,) = kernel.compiled.signatures
    address, layout = _entry(kernel.compiled, kinds)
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
@global_compiler_lock  # type: ignore[untyped-decorator]
def _entry(dispatcher: Any, kinds: tuple[Any, ...]) -> tuple[int, struct.Struct]:
    """Its address, and the layout of its words."""
    if kinds not in dispatcher.overloads:
        dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    native = compiled.target_context.call_conv.get_function_type(numba.void, kinds)
    target = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    word, module, name = ir.IntType(64), ir.Module(), f"entry{next(_numbers)}"
    entry = ir.Function(module, ir.FunctionType(native.return_type, [word.as_pointer()]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    # Numba's first two parameters are places for the result and for an error.
    given = [builder.bitcast(builder.alloca(word, 32), kind) for kind in native.args[:2]]
    for index, kind in enumerate(native.args[2:]):
        place = builder.gep(entry.args[0], [word(index)])
        given.append(builder.load(builder.bitcast(place, kind.as_pointer())))
    builder.ret(builder.call(builder.inttoptr(word(target), native.as_pointer()), given))

    _engine().add_module(binding.parse_assembly(str(module)))
    layout = struct.Struct("".join(_FORMATS.get(str(kind), "q") for kind in native.args[2:]))
    return _engine().get_function_address(name), layout


@functools.cache
def _engine() -> Any:
    """Not Numba's own, which would spend its time optimising these few lines."""
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(opt=0, jit=True)
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
