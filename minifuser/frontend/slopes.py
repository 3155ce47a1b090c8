"""Give a value another gradient than that of the formula which computes it.

A formula that is good for a value may be bad for its slope. `min(x, 0) - log1p(exp(-abs(x)))` never
overflows, but it has two kinks at 0, where the function has none. So the value keeps its formula,
and the gradient gets its own:

    %y = with_slope(%value, %x, %slope)      y is `value`, and d_x is d_y * slope

This is what `jax.custom_jvp` is for. The other formula comes as a function, which is called only
while a gradient is being traced. Every other graph stays as short as it was.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minifuser.frontend.operands import as_operand, cast
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import Tracer


def has_gradient(item: Any) -> bool:
    """Whether it is a float that is being traced for a gradient."""
    is_wanted = is_tracing() and current_trace().is_differentiating
    return is_wanted and isinstance(item, Tracer) and item.dtype.kind == "f"


def with_slope(value: Any, x: Any, slope: Callable[[], Any]) -> Any:
    """`value`, whose slope by `x` is `slope()`, element by element."""
    if not has_gradient(value):
        return value
    operands = (cast(as_operand(each), value.dtype) for each in (value, x, slope()))
    result = current_trace().emit("with_slope", *operands, type=value.layout.packed())
    return Tracer.new(result, value.is_scalar)


def differentiated_as(value: Any, twin: Callable[[], Any]) -> Any:
    """`value`, with the gradient of `twin()`. Of that, only what the gradient reads is computed."""
    return with_slope(value, twin(), lambda: 1) if has_gradient(value) else value


def detached(x: Any) -> Any:
    """`x`, with no gradient."""
    if not has_gradient(x):
        return x
    return Tracer.new(current_trace().emit("detach", x.value), x.is_scalar)
