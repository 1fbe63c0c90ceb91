"""Explicit vectors for kernels, where the compiler cannot find them by itself.

It will not vectorise a short loop that reads and writes many rows, for fear that they overlap, nor
keep a row of sums in registers. A vector may be wider than the processor's, and is then held in
several registers. Positions count values from an array's start, and nothing checks their bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
REGISTER_BYTES = 64 if "+avx512f" in get_host_cpu_features() else 32


def widest(values: int, itemsize: int, registers: int = 1) -> int:
    """The widest vector that `values` fill and `registers` hold, but no less than eight."""
    most = min(values, registers * REGISTER_BYTES // itemsize)
    return max(LANES, 1 << most.bit_length() - 1)


class Lanes(types.Type):  # type: ignore[misc]
    """Supports +, - and * between two of them, and number * lanes."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _define(operation: Any, instruction: str, left: Any) -> None:
    def typer(_: Any) -> Any:
        return lambda a, b: b if isinstance(a, left) and isinstance(b, Lanes) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (a, b), (a_type, lanes) = arguments, signature.args
        if not isinstance(a_type, Lanes):
            number = context.cast(builder, a, a_type, lanes.dtype)
            first = builder.insert_element(b.type(None), number, ir.IntType(32)(0))
            a = _shuffle(builder, first, first, [0] * lanes.width)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    type_callable(operation)(typer)
    lower_builtin(operation, left, Lanes)(lower)


_define(operator.add, "fadd", Lanes)
_define(operator.iadd, "fadd", Lanes)
_define(operator.sub, "fsub", Lanes)
_define(operator.mul, "fmul", Lanes)
_define(operator.mul, "fmul", types.Number)


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(Lanes(kind.dtype, width))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _instruction(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


@_instruction
def zeros(_: Any, array: Any, width: Any) -> Any:
    """`width` zeros of the array's type."""
    result = Lanes(array.dtype, width.literal_value)
    return result(array, width), lambda context, *_: context.get_value_type(result)(None)


@_instruction
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    lanes = width.literal_value

    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, array, given[0], given[1], lanes), align=1)

    return Lanes(array.dtype, lanes)(array, types.intp, width), lower


@_instruction
def value_at(_: Any, array: Any, position: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        data = context.make_array(array)(context, builder, given[0]).data
        return builder.load(builder.gep(data, [given[1]]))

    return array.dtype(array, types.intp), lower


@_instruction
def put(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, array, given[0], given[1], vector.width)
        builder.store(given[2], address, align=1)

    return types.void(array, types.intp, vector), lower


@_instruction
def larger(_: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *given), *given)

    return a(a, b), lower


@_instruction
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for a value to be brought into the second cache. Any position is harmless."""

    def lower(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, array, given[0], given[1], 1)
        arguments = [builder.bitcast(address, cgutils.voidptr_t), *map(ir.IntType(32), (0, 2, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, arguments)

    return types.void(array, types.intp), lower


@_instruction
def nonzero_bits(_: Any, vector: Any) -> Any:
    """Bit k tells whether lane k, of 64, is not zero. NaN is not."""

    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        differs = builder.fcmp_unordered("!=", given[0], given[0].type(None))
        return builder.bitcast(differs, ir.IntType(64))

    return types.int64(vector), lower


@_instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.uint64(bits), lambda _, builder, __, given: builder.cttz(*given, ir.IntType(1)(1))


@_instruction
def transposed(_: Any, rows: Any) -> Any:
    """The columns of eight vectors of eight."""

    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        vectors = [builder.extract_value(given[0], k) for k in range(LANES)]
        for bit in (1, 2, 4):  # Each round swaps one bit of the row's number with the lane's.
            low = [LANES + (k ^ bit) if k & bit else k for k in range(LANES)]
            high = [pick + bit for pick in low]
            vectors = [
                _shuffle(builder, vectors[k & ~bit], vectors[k | bit], high if k & bit else low)
                for k in range(LANES)
            ]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), lower


def _row_loader(count: int) -> Any:
    def load_rows(
        _: Any, array: Any, start: Any, step: Any, first: Any, stop: Any, width: Any
    ) -> Any:
        """Vectors at start + k step; zeros unless first <= k < stop."""
        result = types.UniTuple(Lanes(array.dtype, width.literal_value), count)

        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values, start, step, first, stop, _ = arguments
            vectors = []
            for k in map(start.type, range(count)):
                inside = builder.and_(
                    builder.icmp_signed(">=", k, first), builder.icmp_signed("<", k, stop)
                )
                index = builder.select(inside, builder.add(start, builder.mul(k, step)), k.type(0))
                address = _address(context, builder, array, values, index, result.dtype.width)
                vector = builder.load(address, align=1)
                vectors.append(builder.select(inside, vector, vector.type(None)))
            return context.make_tuple(builder, result, vectors)

        return result(array, *[types.intp] * 4, width), lower

    return _instruction(load_rows)


load4, load6, load8 = map(_row_loader, (4, 6, 8))


@_instruction
def store(_: Any, array: Any, start: Any, step: Any, stop: Any, vectors: Any) -> Any:
    """Put vectors[k] at start + k step, for k < stop."""

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        values, start, step, stop, given = arguments
        for k in range(vectors.count):
            with builder.if_then(builder.icmp_signed("<", stop.type(k), stop), likely=True):
                index = builder.add(start, builder.mul(step.type(k), step))
                address = _address(context, builder, array, values, index, vectors.dtype.width)
                builder.store(builder.extract_value(given, k), address, align=1)

    return types.void(array, *[types.intp] * 3, vectors), lower
