"""A kernel call as machine words: the address of `int entry(int64 *words)`, then its words."""

import ctypes
import functools
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from nntrain.engine.kernels import Kernel

_FORMATS = {"double": "d", "float": "f4x", "i8": "b7x", "i32": "i4x"}
_numbers = itertools.count()

# In LLVM's assembly language: load each word, and call the kernel with them.
_ENTRY = """
define i32 @{name}(i64* %words) {{
  %result = alloca i64, i64 32
  %error = alloca i64, i64 32
  {loads}
  %kernel = inttoptr i64 {target} to i32 (i64*, i64*{kinds})*
  %status = call i32 %kernel(i64* %result, i64* %error{arguments})
  ret i32 %status
}}"""
_LOAD = """
  %word{i} = getelementptr i64, i64* %words, i64 {i}
  %place{i} = bitcast i64* %word{i} to {kind}*
  %value{i} = load {kind}, {kind}* %place{i}"""


def encoded(kernel: Kernel, arguments: tuple[Any, ...]) -> list[int]:
    if kernel.signature is None:
        kinds = tuple(map(kernel.compiled.typeof_pyval, arguments))
    else:
        (kinds,) = kernel.compiled.signatures
    address, layout = _entry(kernel.compiled, kinds)
    return [address, *memoryview(layout.pack(*_flattened(arguments))).cast("q")]


def _flattened(values: tuple[Any, ...]) -> Iterator[Any]:
    """The values as Numba passes them. Arrays go without an owner, so nothing is counted."""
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
    """The address of the kernel's entry, and the layout of its words."""
    if kinds not in dispatcher.overloads:
        dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    native = compiled.target_context.call_conv.get_function_type(numba.void, kinds)
    target = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    # Numba's first two parameters are places for a result and an error. Pointers pass as integers.
    words = [kind if kind in _FORMATS else "i64" for kind in map(str, native.args[2:])]
    name = f"entry{next(_numbers)}"
    source = _ENTRY.format(
        name=name,
        target=target,
        loads="".join(_LOAD.format(i=i, kind=kind) for i, kind in enumerate(words)),
        kinds="".join(f", {kind}" for kind in words),
        arguments="".join(f", {kind} %value{i}" for i, kind in enumerate(words)),
    )
    _engine().add_module(binding.parse_assembly(source))
    layout = struct.Struct("".join(_FORMATS.get(kind, "q") for kind in words))
    return _engine().get_function_address(name), layout


@functools.cache
def _engine() -> Any:
    """A compiler apart from Numba's, which would spend its time optimising these few lines."""
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(opt=0, jit=True)
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
