"""Make `is` give Python's answer, though no stand-in can overload it.

An array or an object has one stand-in, so `is` works on those. A number or a tuple gets a new one
each time that it is met, so that `f(x, 1, 1)` and `f(x, 1, 2)` can share a plan. That is wrong for

    def fill(x, missing=np.nan):
        if missing is np.nan: ...

So on meeting a function with an `is`, the trace starts again. This time each real object has just
one stand-in, and a guard checks that later calls have the same objects in the same places.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minifuser.frontend.trace import Trace, refuse


def identities(objects: Sequence[Any]) -> tuple[int, ...]:
    """For each object, where it is first: `[a, b, a]` gives `(0, 1, 0)`."""
    first: dict[int, int] = {}
    return tuple(first.setdefault(id(item), at) for at, item in enumerate(objects))


def check_no_bool_is_traced(trace: Trace) -> None:
    """`np.allclose(a, b)` gives the one and only True or False, which no stand-in can be."""
    for value, node in trace.producers.items():
        if value.type.weak and value.type.dtype.kind == "b":
            cause = "`is` may look at this True or False, which depends on an array's numbers"
            refuse(cause, "Use `==` in place of `is`", node.origin)
