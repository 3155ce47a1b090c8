"""The table from a NumPy function to its rule, which writes it in terms of primitive ops.

A rule has the parameters of its function, or those that it can handle. Their annotations say how
to prepare the arguments:

    Tracer    an array, as by `np.asarray`
    Data      as it came: an array, a Python number, or a list of these
    other     known when compiling, like an axis; a run-time scalar is pinned

If a call does not fit, or the rule returns `NotImplemented`, it becomes a library call.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from minifuser.frontend.operands import as_tracer, depends_on_data, pinned

Data = Any
Rule = TypeVar("Rule", bound=Callable[..., Any])
Table = dict[Callable[..., Any], tuple[Callable[..., Any], inspect.Signature]]

RULES: Table = {}


def rule(*functions: Callable[..., Any], table: Table = RULES) -> Callable[[Rule], Rule]:
    def register(implementation: Rule) -> Rule:
        table.update(dict.fromkeys(functions, (implementation, inspect.signature(implementation))))
        return implementation

    return register


def apply_rule(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    table: Table = RULES,
) -> Any:
    if function not in table:
        return NotImplemented
    implementation, signature = table[function]
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    for name, argument in bound.arguments.items():
        annotation = signature.parameters[name].annotation
        if annotation == "Tracer":
            bound.arguments[name] = as_tracer(argument)
        elif annotation != "Data":
            if depends_on_data(argument):
                return NotImplemented
            bound.arguments[name] = pinned(argument, f"the argument '{name}'")
    return implementation(*bound.args, **bound.kwargs)
