"""Decide how to record each call: as ops, by a rule, or as a library call."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from minifuser.frontend import rules  # noqa: F401 (fills the table of rules)
from minifuser.frontend.library_calls import record_library_call
from minifuser.frontend.operands import (
    as_tracer,
    cast,
    constant,
    depends_on_data,
    is_python_number,
    map_leaves,
    pinned,
    stand_ins,
)
from minifuser.frontend.rules.registry import apply_rule
from minifuser.frontend.rules.twins import with_twins_gradient
from minifuser.frontend.rules.ufuncs import elementwise, record_ufunc
from minifuser.frontend.selection import Selection, unselected
from minifuser.frontend.trace import current_trace, refuse
from minifuser.frontend.tracer import (
    ARITHMETIC,
    COMPARISONS,
    UNARY,
    NumberTracer,
    Tracer,
    refuse_nan_by_identity,
)
from minifuser.ops.library import PYTHON_ARITHMETIC, library_functions

Function = Callable[..., Any]

_OPERATORS: dict[Function, np.ufunc] = {
    getattr(operator, f"__{name}__"): ufunc
    for name, ufunc in (ARITHMETIC | UNARY | COMPARISONS).items()
} | {divmod: np.divmod}
_IN_PLACE: dict[Function, Function] = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in ARITHMETIC
}
# These go to their rules even with no traced argument, so that `np.zeros(n)` takes no memory.
_ALWAYS_RECORDED = (np.zeros, np.ones, np.empty, np.full, np.arange, np.tri, np.broadcast_to)


def dispatch(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _OPERATORS:
        return _operator(function, args)
    if function in _IN_PLACE:
        if args[0].is_scalar:  # `total += x` on a NumPy scalar only rebinds the name.
            return _operator(_IN_PLACE[function], args)
        return _operator(_IN_PLACE[function], args, out=args[0])
    if function not in _ALWAYS_RECORDED and not stand_ins((args, kwargs)):
        return _with_constants(function(*args, **kwargs))

    args, kwargs, out = _without_out(function, args, dict(kwargs))
    if isinstance(function, np.ufunc):
        return _ufunc(function, args, kwargs, out)
    result = apply_rule(function, args, kwargs)
    if result is NotImplemented:
        result = with_twins_gradient(_library(function, args, kwargs), function, args, kwargs)
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    if function is np.dot and not (out.flags.c_contiguous and out.ndim):
        refuse("np.dot is given an out= that it may reject", "Assign with out[...] = result")
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        refuse("out= has another shape or dtype than the result", "Assign with out[...] = result")
    return _store(result, out)


def _without_out(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], Any]:
    """Take `out` from the arguments. If it came by position, those after it become keywords."""
    if isinstance(function, np.ufunc):
        outs = args[function.nin :]
        if outs:
            kwargs["out"] = outs + (None,) * (function.nout - len(outs))
        return args[: function.nin], kwargs, kwargs.pop("out", None)
    if signature := _signature(function):
        names = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if "out" in kwargs or "out" in names[: len(args)]:
            signature.bind(*args, **kwargs)  # Raises if the function takes no such arguments.
        if "out" in names:
            position = names.index("out")
            kwargs |= zip(names[position:], args[position:], strict=False)
            args = args[:position]
    return args, kwargs, kwargs.pop("out", None)


@cache
def _signature(function: Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Some that are written in C have none.
        return None


def _with_constants(result: Any) -> Any:
    return map_leaves(lambda each: constant(each) if type(each) is np.ndarray else each, result)


def _operator(function: Function, args: tuple[Any, ...], out: Tracer | None = None) -> Any:
    if all(map(is_python_number, args)) and function.__name__ in PYTHON_ARITHMETIC:
        return record_library_call(f"python::{function.__name__}", args, {})
    has_array = any(isinstance(each, np.ndarray) for each in args)
    if not has_array and not _is_scalar_arithmetic(args):  # Such as `rate > 0`, or `[x] * count`.
        real = pinned(args, "an operator of Python's own")
        if function is operator.eq and args[0] is not args[1] and all(map(_is_nan, real)):
            refuse_nan_by_identity()
        return function(*real)
    if function is operator.pow and (shortcut := _power_shortcut(*args)):
        return _ufunc(shortcut, args[:1], {}, out)
    if function is operator.pow and not has_array and np.result_type(*args).kind == "f":
        return elementwise("pow", *args)  # Between scalars there are no shortcuts at all.
    return _ufunc(_OPERATORS[function], args, {}, out)


def _is_nan(item: Any) -> bool:
    return isinstance(item, float | complex) and item != item


def _is_scalar_arithmetic(args: tuple[Any, ...]) -> bool:
    """Whether NumPy would do it: on its own scalars, and perhaps a Python number."""
    others = [each for each in args if not isinstance(each, np.generic)]
    return len(others) < len(args) and all(map(is_python_number, others))


def _power_shortcut(base: Any, exponent: Any) -> np.ufunc | None:
    """NumPy runs `x ** 2` as `np.square`, and `x ** 0.5` as `np.sqrt`.

    That can change the dtype: on bools, `np.square` gives int8, and `np.power` with 2 gives int64.
    """
    if not isinstance(base, np.ndarray) or not is_python_number(exponent):
        return None
    if depends_on_data(exponent) and base.dtype != bool:
        return None
    exponent = pinned(exponent, "an exponent")
    if (type(exponent), exponent) == (int, 2):
        return np.square
    return np.sqrt if exponent == 0.5 and base.dtype.kind in "fc" else None


def _ufunc(ufunc: np.ufunc, inputs: Sequence[Any], options: dict[str, Any], out: Any) -> Any:
    if out is ...:
        refuse("out=... cannot be traced", "Call np.asarray on the result")
    outs = out if isinstance(out, tuple) else (out,) * ufunc.nout
    if not options and (result := _on_selection(ufunc, inputs, outs[0])) is not None:
        return result
    where = options.pop("where", True)
    if where is not True and (any(each is None for each in outs) or as_tracer(where).dtype != bool):
        refuse("where= without out= leaves elements unset", "Pass out= too, or use np.where")
    casting = pinned(options.get("casting", "same_kind"), "casting=")
    result = NotImplemented
    if ufunc.signature:  # It works on whole rows, as `np.matmul` does.
        result = apply_rule(ufunc, tuple(inputs), options)
    elif options.keys() <= {"dtype", "casting"}:
        result = record_ufunc(ufunc, inputs, options.get("dtype"), casting)
    if result is NotImplemented:
        result = _library(ufunc, inputs, options)

    results = list(result) if ufunc.nout > 1 else [result]
    for position, (result, target) in enumerate(zip(results, outs, strict=True)):
        if target is not None:
            np.copyto(np.empty(0, target.dtype), np.empty(0, result.dtype), casting)  # May raise.
            if ufunc.signature and result.shape != target.shape:
                raise ValueError(
                    f"{ufunc.__name__} gives {result.shape}, but out is {target.shape}"
                )
            results[position] = _store(result, target, where)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _on_selection(ufunc: np.ufunc, inputs: Sequence[Any], out: Any) -> Selection | None:
    first = next((each for each in inputs if isinstance(each, Selection) and each.is_lazy), None)
    if first is None or ufunc.nout > 1 or ufunc.signature or (out is not None and out is not first):
        return None
    wholes = unselected(inputs, first)
    if wholes is None:
        return None
    if out is None:
        return Selection(_ufunc(ufunc, wholes, {}, None).value, first.selected)
    first.whole = _ufunc(ufunc, wholes, {}, Tracer.new(first.whole)).value
    return first


def _store(result: Any, out: Any, where: Any = True) -> Tracer:
    if not isinstance(out, Tracer):
        refuse("this writes to an array that is not traced", "Make it with np.zeros or np.array")
    trace = current_trace()
    value = trace.broadcast(cast(as_tracer(result).value, out.dtype), out.shape)
    if where is not True:
        value = elementwise(
            "where", np.broadcast_to(where, out.shape), Tracer.new(value), out
        ).value
    out.overwrite(value)
    return out


def _library(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    kind = library_kinds().get(function)
    if kind is None:
        name = getattr(function, "__name__", "this function")
        refuse(
            f"{name} cannot be traced with these arguments",
            "If it has no side effects, wrap it in minifuser.library_call",
        )

    def pin_integer(item: Any) -> Any:
        """An int is most likely an axis or a size, on which the result's type depends."""
        is_size = isinstance(item, NumberTracer) and item.__class__ is int
        return item.pinned("a size") if is_size and not depends_on_data(item) else item

    return record_library_call(kind, *map_leaves(pin_integer, (tuple(args), kwargs)))


@cache
def library_kinds() -> dict[Function, str]:
    """For each of NumPy's pure functions, the kind of its node."""
    functions = library_functions().items()
    return {function: kind for kind, function in reversed(functions) if kind.startswith("numpy::")}
