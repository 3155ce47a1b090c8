"""Operators on numbers and lists. They run while compiling, unless a number is an argument."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from minifuser.frontend.trace import current_trace, refuse
from minifuser.frontend.tracer import StandIn
from minifuser.pytorch.aten.table import ON_OTHERS, apply
from minifuser.pytorch.aten.tensors import is_number, is_tensor, numpy_call

LONGEST_LIST = 100_000


def _check_length(length: int) -> None:
    if length > LONGEST_LIST:
        raise OverflowError(f"a list may have at most {LONGEST_LIST:,} items")


def not_too_large(container: Any) -> Any:
    """Inner items count too: `a = [a, a]` doubles them at each step, and yet takes no memory."""
    pending, count = [container], 0
    while pending:
        item = pending.pop()
        if type(item) in (list, tuple, dict):
            count += len(item)
            _check_length(count)
            pending += item.values() if type(item) is dict else item
    return container


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript's integers have 64 bits. Python's, and its lists, could fill all memory."""

    def arithmetic(one: Any, other: Any) -> Any:
        sequences = [each for each in (one, other) if isinstance(each, list | tuple | str)]
        if sequences:
            times = next((each for each in (one, other) if is_number(each)), 1)
            _check_length(sum(map(len, sequences)) * times)
        elif function is operator.lshift and type(other) is int and other > 64:
            raise OverflowError("the result does not fit 64 bits")
        result = function(one, other)
        if type(result) is int and not -(2**63) <= result < 2**63:
            raise OverflowError("the result does not fit 64 bits")
        return result

    return arithmetic


def _as(kind: type) -> Callable[[Any], Any]:
    return lambda x: numpy_call(kind, x.item() if is_tensor(x) else x)


def is_true(condition: Any) -> bool:
    if isinstance(condition, StandIn) and current_trace().depends_on_data(condition.value):
        cause = "a branch needs the numbers in a tensor, which are not known when compiling"
        refuse(cause, "Use torch.where in its place, or return the tensor and branch outside")
    return bool(condition)


def _list(items: Any = ()) -> list[Any]:
    _check_length(len(items))
    return list(apply("unbind", items) if is_tensor(items) else items)


def _power(base: Any, exponent: Any) -> Any:
    """Even that of two integers is a float."""
    return base ** _as(float)(exponent)


def _append(items: list[Any], item: Any) -> list[Any]:
    return _extend(items, [item])


def _extend(items: list[Any], more: Any) -> list[Any]:
    _check_length(len(items) + len(more))
    items.extend(more)
    return items


def _insert(items: list[Any], index: int, item: Any) -> None:
    _check_length(len(items) + 1)
    items.insert(index, item)


def _sum(items: Any) -> Any:
    """Tensors in the list are added by PyTorch's rules."""
    return reduce(partial(apply, "add"), items) if len(items) else 0


def _set_item(items: Any, key: Any, item: Any) -> Any:
    items[key] = item
    return items


def _subscript(items: Any, key: Any) -> Any:
    if not isinstance(items, list | tuple | dict):
        raise TypeError(f"a {items.__class__.__name__} cannot be indexed")
    return items[key]


def _remainder(one: Any, other: Any) -> Any:
    if isinstance(one, str):
        raise TypeError("a string cannot be formatted")
    return one % other


_MATH = (
    "sqrt", "exp", "log", "log2", "log10", "log1p", "expm1", "sin", "cos", "tan", "tanh", "erf",
    "floor", "ceil", "fabs", "isnan", "isinf",
)  # fmt: skip
MATH_FUNCTIONS = (*_MATH, "pow")

# fmt: off
ON_OTHERS.update({
    **{name: getattr(math, name) for name in _MATH},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg")},
    **{name: getattr(operator, name) for name in ("__and__", "__or__", "__xor__", "__rshift__")},
    "add": _bounded(operator.add), "sub": _bounded(operator.sub), "mul": _bounded(operator.mul),
    "__lshift__": _bounded(operator.lshift), "pow": _power, "div": operator.truediv,
    "floordiv": operator.floordiv, "remainder": _remainder, "bitwise_not": operator.invert,
    "abs": abs, "min": min, "max": max, "round": lambda x: float(round(x)), "sum": _sum,
    "__not__": operator.not_, "__is__": operator.is_, "__isnot__": operator.is_not,
    "__contains__": operator.contains,
    "Int": _as(int), "IntImplicit": _as(int), "Float": _as(float), "FloatImplicit": _as(float),
    "Bool": is_true, "len": len, "list": _list,
    "__getitem__": _subscript, "_set_item": _set_item, "append": _append, "extend": _extend,
    "insert": _insert, "pop": lambda items, index=-1: items.pop(index),
    "reverse": list.reverse, "dict": dict, "keys": lambda table: list(table.keys()),
    "values": lambda table: list(table.values()), "items": lambda table: list(table.items()),
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__derive_index": lambda index, start, step: start + index * step,
})
# fmt: on
