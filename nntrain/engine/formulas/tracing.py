"""Stand-ins for arrays, which write down the operations on them as lines of Python."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_ARITHMETIC = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "positive": "{}",
    "absolute": "abs({})",
    "square": "{0} * {0}",
    # NaN in either argument passes through, as it does in NumPy.
    "maximum": "{1} if ({0} < {1}) | ({1} != {1}) else {0}",
    "minimum": "{1} if ({0} > {1}) | ({1} != {1}) else {0}",
    **{name: f"np.{name}({{}})" for name in ("sqrt", "sign", "floor", "ceil", "rint")},
}
_COSTLY = {
    "power": "{} ** {}",
    **{name: f"functions.{name}({{}})" for name in ("exp", "expm1", "log", "log1p", "tanh")},
    **{name: f"np.{name}({{}})" for name in ("sin", "cos", "sinh", "cosh", "arctan", "arcsinh")},
}
_COMPARISONS = {
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
}
_LOGIC = {
    **dict.fromkeys(["bitwise_and", "logical_and"], "{} & {}"),
    **dict.fromkeys(["bitwise_or", "logical_or"], "{} | {}"),
    **dict.fromkeys(["invert", "logical_not"], "not {}"),
}


class UntraceableError(Exception):
    """The function does more than elementwise arithmetic. The argument says what."""

    def __str__(self) -> str:
        return f"its formula cannot be compiled, as {self.args[0]}"


@dataclass
class Trace:
    """The lines of a loop. Each dict maps an expression to its variable, so none is repeated."""

    before: dict[str, str] = field(default_factory=dict)
    """What is the same for all elements is worked out once, in float64, before the loop."""
    inside: dict[str, str] = field(default_factory=dict)
    constants: list[float] = field(default_factory=list)
    """They are passed to the loop, so that other options do not need other machine code."""
    is_costly: bool = False

    def value(self, expression: str, varies: bool, is_flag: bool = False) -> Traced:
        lines, letter = (self.inside, "v") if varies else (self.before, "c")
        return Traced(self, lines.setdefault(expression, f"{letter}{len(lines)}"), varies, is_flag)

    def lifted(self, given: Any) -> Traced:
        if isinstance(given, Traced):
            return given
        if not isinstance(given, numbers.Real):
            raise UntraceableError(f"it uses a {type(given).__name__}, which is not one number")
        if given == 0:  # The compiler has cheaper instructions for a zero that it can see.
            return self.value("0.0", varies=False)
        if given not in self.constants:
            self.constants.append(float(given))
        return self.value(f"constants[{self.constants.index(float(given))}]", varies=False)

    def number(self, given: Traced, varies: bool = True) -> str:
        """The name under which an expression can use `given` as a number."""
        kind = "real" if varies else "float"
        if given.is_flag:
            return self.value(f"{kind}(1) if {given.name} else {kind}(0)", varies).name
        if varies and not given.varies:
            return self.value(f"real({given.name})", varies=False).name
        return given.name

    def flag(self, given: Traced) -> str:
        return given.name if given.is_flag else self.apply("not_equal", given, 0).name

    def apply(self, operation: str, *arguments: Any) -> Traced:
        if operation in _REWRITTEN and (found := _REWRITTEN[operation](*arguments)) is not None:
            return self.lifted(found)
        given = [self.lifted(argument) for argument in arguments]
        varies = any(argument.varies for argument in given)
        operands = given[1:] if operation == "where" else given
        if all(operand.is_flag for operand in operands) and operation not in _LOGIC | _COMPARISONS:
            # NumPy keeps the result a boolean, so that True + True is True.
            if operation != "multiply":
                raise UntraceableError(f"it calls np.{operation} on booleans alone")
            operation = "logical_and"
        if operation in _LOGIC:
            return self.value(_LOGIC[operation].format(*map(self.flag, given)), varies, True)
        if operation == "where":
            a, b = (self.number(branch, varies) for branch in given[1:])
            return self.value(f"{a} if {self.flag(given[0])} else {b}", varies)
        if operation == "divide" and varies and not given[1].varies:  # A product is faster.
            return self.apply("multiply", given[0], self.apply("divide", 1, given[1]))
        template = (_ARITHMETIC | _COSTLY | _COMPARISONS).get(operation)
        if template is None:
            raise UntraceableError(f"it calls np.{operation}, which the engine cannot compile")
        if operation in ("maximum", "minimum") and not isinstance(arguments[1], Traced):
            template = template.replace(" | ({1} != {1})", "")  # A constant is not NaN.
        self.is_costly |= varies and operation in _COSTLY
        names = [self.number(argument, varies) for argument in given]
        return self.value(template.format(*names), varies, operation in _COMPARISONS)


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """Stands for one element of an array or, unless it `varies`, for one number."""

    trace: Trace = field(repr=False)
    name: str
    varies: bool
    is_flag: bool

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise UntraceableError(f"its np.{ufunc.__name__} is in place, or is not elementwise")
        return self.trace.apply(ufunc.__name__, *arguments)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if options:
            raise UntraceableError(f"it gives np.{function.__name__} arguments by name")
        return self.trace.apply(function.__name__, *arguments)

    def __bool__(self) -> bool:
        raise UntraceableError("it has an `if` on an array, where np.where is needed")

    def clip(self, low: Any, high: Any) -> Traced:
        return self.trace.apply("clip", self, low, high)


def _power(base: Any, exponent: Any) -> Any:
    """The usual powers are far faster as products and roots."""
    if isinstance(exponent, Traced):
        return None
    if exponent == 0.5:
        return np.sqrt(base)
    if exponent in (-0.5, *range(-8, 0)):
        return 1 / base**-exponent
    if exponent in range(1, 9):
        return base if exponent == 1 else base * base ** (exponent - 1)
    return None


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "power": _power,
    "clip": _clip,
    "reciprocal": lambda x: 1 / x,
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-np.abs(a - b))),
    "zeros_like": lambda _: 0,
    "ones_like": lambda _: 1,
}
"""Operations in terms of others. Where one of these returns None, the operation stays as it is."""
