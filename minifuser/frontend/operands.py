"""Turn whatever a NumPy function was given into something to record."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minifuser.frontend.memory_order import Flat
from minifuser.frontend.trace import current_trace, refuse
from minifuser.frontend.tracer import NumberTracer, StandIn, Tracer
from minifuser.ir import TensorType, Value
from minifuser.ir.types import DTYPE_NAMES, PYTHON_SCALARS, DType
from minifuser.ops.promotion import Operand, convert


def is_python_number(item: Any) -> bool:
    return type(item) in PYTHON_SCALARS.values() or isinstance(item, NumberTracer)


def as_operand(item: Any) -> Operand:
    """For an elementwise op, where a Python number stays weak."""
    if isinstance(item, StandIn):
        return item.value
    return item if is_python_number(item) else as_tracer(item).value


def as_tracer(item: Any, dtype: DType | None = None) -> Tracer:
    """What `np.asarray(item, dtype)` would give, except that a NumPy scalar stays one."""
    trace = current_trace()
    if isinstance(item, Tracer):
        same = dtype is None or dtype == item.dtype
        return item if same else Tracer.new(cast(item.value, dtype), item.is_scalar)
    if isinstance(item, Flat):
        return as_tracer(item.base.ravel(), dtype)
    if isinstance(item, NumberTracer):
        return Tracer.new(cast(item.value, item.value.type.dtype if dtype is None else dtype))
    if not stand_ins(item):
        return constant(np.asarray(item, dtype), isinstance(item, np.generic))
    if not any(isinstance(each, Tracer) for each in stand_ins(item)):
        result: Tracer = trace.call(np.array, item, dtype, copy=True, subok=False)
        return result
    stacked = trace.call(np.stack, [as_tracer(each, dtype) for each in item])
    return as_tracer(trace.call(np.ascontiguousarray, stacked))


def cast(value: Operand, dtype: Any) -> Value:
    return convert(current_trace(), value, supported(dtype))


def constant(array: Any, is_scalar: bool = False) -> Tracer:
    """An array that the function made from fixed numbers. Each call still gets its own."""
    supported(array.dtype)
    trace, layout = current_trace(), TensorType.of(array).packed()
    value = trace.constant(array)
    return Tracer.new(value if value.type == layout else trace.copy(value, layout), is_scalar)


def supported(dtype: Any) -> DType:
    checked: DType = np.dtype(dtype)
    if checked not in DTYPE_NAMES:
        refuse(f"arrays of dtype {checked} are not supported", "Use booleans, integers or floats")
    return checked


def leaves_of(item: Any, leaf_class: type | None = None) -> Iterator[Any]:
    """All that an argument holds, however it is nested. A `leaf_class` is not looked into."""
    kind = type(item)
    if kind is slice:
        yield from (item.start, item.stop, item.step)
    elif issubclass(kind, list | tuple | dict) and kind is not leaf_class:
        for each in item.values() if issubclass(kind, dict) else item:
            yield from leaves_of(each, leaf_class)
    else:
        yield item.base if kind is Flat else item


def stand_ins(item: Any) -> list[StandIn]:
    return [leaf for leaf in leaves_of(item) if isinstance(leaf, StandIn)]


def map_leaves(function: Callable[[Any], Any], item: Any, leaf_class: type | None = None) -> Any:
    """The same nest of tuples, lists, dicts and slices, with `function` applied to the rest."""
    kind = type(item)
    if kind is slice:
        return slice(*map_leaves(function, (item.start, item.stop, item.step)))
    if issubclass(kind, dict):
        return {key: map_leaves(function, each, leaf_class) for key, each in item.items()}
    if issubclass(kind, list | tuple) and kind is not leaf_class:
        items = [map_leaves(function, each, leaf_class) for each in item]
        return items if issubclass(kind, list) else getattr(kind, "_make", tuple)(items)
    return function(item)


def pinned(item: Any, use: str) -> Any:
    """An argument that must be known when compiling, such as an axis or a shape."""
    return map_leaves(lambda each: each.pinned(use) if isinstance(each, StandIn) else each, item)


def depends_on_data(item: Any) -> bool:
    return any(current_trace().depends_on_data(each.value) for each in stand_ins(item))


def example_of(item: Any) -> Any:
    """For a stand-in, a real thing of its class and dtype. Anything else stays as it is."""
    if not isinstance(item, StandIn):
        return item
    return np.empty(0, item.dtype) if isinstance(item, np.ndarray) else item.__class__()


def dummy(like: Tracer) -> Any:
    """A real array of the same shape and dtype that takes no memory, for asking NumPy questions."""
    return np.broadcast_to(np.zeros((), like.dtype), like.shape)
