"""Record a function that has no rule as one node, and learn its type by running it.

That needs its operands, so all the ops before it run too. library_types.py spares the common ones.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper, wraps
from itertools import combinations, product
from types import MethodType
from typing import Any

import numpy as np

from minifuser.frontend.library_types import rehearse
from minifuser.frontend.operands import as_tracer, constant, leaves_of, map_leaves, supported
from minifuser.frontend.storage import LibraryView
from minifuser.frontend.trace import current_trace, not_tracing, refuse
from minifuser.frontend.tracer import NumberTracer, StandIn, Tracer
from minifuser.ir import Attributes, Node, TensorType
from minifuser.ir.memory import copy_in_layout
from minifuser.ir.types import PYTHON_SCALARS
from minifuser.ops.interpreter import ResultTypeChanged, flatten_results
from minifuser.ops.library import write_arguments
from minifuser.ops.table import lookup
from minifuser.pickling import Decorator


class LibraryFunction(Decorator):
    """What `library_call` returns. Outside a jitted function it is just the function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> Any:
        return self._reduced(LibraryFunction, self._function)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _record(self, *args: Any, **kwargs: Any) -> Any:
        name = re.sub(r"\W", "", getattr(self._function, "__name__", "")) or "function"
        return record_library_call(f"user::{name}", args, kwargs, function=self._function)


def library_call(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Let a jitted function call `fn`, on real arrays and between kernels, without falling back.

    `fn` must be pure: it may run an extra time when compiling, and it gets read-only arrays. It
    returns numbers, new arrays or views of its arguments.
    """
    if not callable(fn):
        raise TypeError(f"library_call takes a function, not {type(fn).__name__}")
    return LibraryFunction(fn)


def record_library_call(
    kind: str,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    function: Callable[..., Any] | None = None,
) -> Any:
    """Only a `user::` call is given its `function`. Any other kind names one by itself."""
    trace, name = current_trace(), kind.partition("::")[2]
    operands: list[StandIn] = []

    def number_of(item: Any) -> int:
        if not isinstance(item, StandIn | np.ndarray | np.generic):
            what = f"a {item.__class__.__name__}"
            refuse(f"{name} is given {what}", "A library call takes arrays, numbers and strings")
        for number, operand in enumerate(operands):
            if operand is item:
                return number
        operands.append(item if isinstance(item, StandIn) else as_tracer(item))
        return len(operands) - 1

    attributes = Attributes({"arguments": write_arguments(args, kwargs, number_of)})
    if is_users := function is not None:
        attributes.set("function", function)
    inputs = [operand.value for operand in operands]
    is_constant = not is_users and all(map(trace.is_constant, inputs))
    run = partial(_run, kind, attributes)
    result = None if is_constant else rehearse(kind, attributes["arguments"], operands, run)
    data: list[Any] = []
    needs_real_run = result is None
    if needs_real_run:
        trace.spend_on_running(0 if is_constant else sum(value.type.size for value in inputs))
        data = [_real(operand) for operand in operands]
        result = run(data)
    leaves = flatten_results(result)
    types = [_type_of(leaf, name) for leaf in leaves]
    if not leaves:
        return result
    viewed = [_viewed_operand(leaf, data, name) for leaf in leaves]
    fresh = [leaf for leaf, position in zip(leaves, viewed, strict=True) if position is None]
    if is_users and any(_is_view_of(*pair) for pair in combinations(fresh, 2)):
        refuse(f"{name} returns arrays that share memory", "Make it copy one of them")
    if function is not None and len(fresh) == len(leaves):
        attributes.set("function", _returning_no_views(function))

    if is_constant and len(fresh) == len(leaves):
        return map_leaves(
            lambda leaf: constant(leaf) if isinstance(leaf, np.ndarray) else leaf, result
        )

    outputs = [trace.value(name.rpartition(".")[2], type) for type in types]
    node = trace.emit_node(kind, inputs, outputs, attributes)
    if needs_real_run:
        for value, leaf in zip(outputs, leaves, strict=True):
            trace.remember(value, leaf)
    stand_ins = (_stand_in(node, at, leaf, operands, viewed[at]) for at, leaf in enumerate(leaves))
    return map_leaves(lambda leaf: next(stand_ins), result)


def _returning_no_views(function: Callable[..., Any]) -> Callable[..., Any]:
    """`x if length == 0 else x / length` gives a new array when traced, but not on all data."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        pairs = product(flatten_results(result), leaves_of((args, kwargs)))
        if any(_is_view_of(*pair) for pair in pairs):
            raise ResultTypeChanged(f"{checked.__name__} gave a view, not a new array")
        return result

    return checked


def _real(operand: StandIn) -> Any:
    """Its data in this call, laid out as NumPy would have it: that decides what is a view."""
    data = current_trace().evaluate(operand.value)
    if not isinstance(operand, Tracer):
        return data
    data = np.asarray(data)
    return data if TensorType.of(data) == operand.layout else copy_in_layout(data, operand.layout)


def _run(kind: str, attributes: Attributes, data: list[Any]) -> Any:
    try:
        with np.errstate(all="ignore"), not_tracing():
            return lookup(kind).numpy(*data, **attributes.as_dict())
    except ValueError as error:
        if "read-only" in str(error):
            refuse(f"{kind.partition('::')[2]} writes to an operand", "Make it return a new array")
        raise


def _type_of(result: Any, name: str) -> TensorType:
    is_array = type(result) is np.ndarray or isinstance(result, np.generic)
    if not is_array and type(result) not in PYTHON_SCALARS.values():
        found = "None" if result is None else f"a {type(result).__name__}"
        refuse(f"{name} returns {found}", "A library call must return arrays or numbers")
    if is_array:
        supported(result.dtype)
    return TensorType.of(result)


def _viewed_operand(result: Any, data: list[Any], name: str) -> int | None:
    shared = [at for at, operand in enumerate(data) if _is_view_of(result, operand)]
    if len(shared) > 1:
        refuse(f"{name} returns a view of operands that overlap", "Copy one of them first")
    return shared[0] if shared else None


def _is_view_of(result: Any, operand: Any) -> bool:
    if not isinstance(result, np.ndarray) or not isinstance(operand, np.ndarray):
        return False
    if result.size:
        return np.may_share_memory(result, operand)
    # An empty view shares no memory, but it still names the array that owns it.
    return result.base is not None and (result.base is operand or result.base is operand.base)


def _stand_in(
    node: Node, at: int, data: Any, operands: list[StandIn], viewed: int | None
) -> StandIn:
    value = node.outputs[at]
    if value.type.weak:
        return NumberTracer(value)
    if viewed is None:
        return Tracer.new(value, isinstance(data, np.generic))
    return as_tracer(operands[viewed]).viewed(LibraryView(node, viewed, at), value.type)
