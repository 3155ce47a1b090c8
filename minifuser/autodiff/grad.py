"""The front door for gradients: `grad`, `value_and_grad` and `vjp`, as in JAX.

Inside a jitted function they add to its trace. Outside, they make a jitted function of their own.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from minifuser.autodiff.pullbacks import (
    Argnums,
    Function,
    paired,
    traced_grad,
    traced_pullback,
    traced_value,
    traced_value_and_grad,
    traced_vjp,
)
from minifuser.errors import GradientError
from minifuser.frontend.operands import map_leaves
from minifuser.frontend.program import Program, trace_call
from minifuser.frontend.python.trusted import trusted
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import is_tracing
from minifuser.ir.memory import is_device_array
from minifuser.ops.interpreter import run_graph
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.device_arrays import host_copy


@trusted
def grad(fn: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `fn`, whose result must be one float.

    argnums: the position of the argument to differentiate by, or a tuple of them for a tuple of
             gradients. An argument may nest arrays in tuples, lists and dicts.
    has_aux: `fn` returns a pair, of which the second is only passed on: `(gradient, aux)`.
    """
    return _transformed("grad", traced_grad, fn, argnums, has_aux)


@trusted
def value_and_grad(fn: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """Like `grad`, but the function gives `(what fn returns, gradient)`."""
    return _transformed("value_and_grad", traced_value_and_grad, fn, argnums, has_aux)


@trusted
def vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    """`fn(*primals)`, and a function from the gradient of that to a gradient for each primal.

    Inside a jitted function, the two are compiled together. Outside, each call is traced anew.
    """
    if is_tracing():
        return traced_vjp(fn, *primals)
    result = _transformed("vjp", traced_value, fn)(*primals)
    return result, _pullback_for_later(fn, primals, result)


class _Transformed(partial[Any]):
    """A `traced_` function, bound to the user's. Called as it is, it runs in NumPy."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        program, objects = _traced(self, args, kwargs)
        inputs = [_copied(objects[slot]) for slot in program.input_slots]
        outputs = [_copied(each) for each in run_graph(program.graph, inputs)]
        for slot, output in program.updates.items():
            objects[slot][...] = outputs[output]
        return rebuild(program.result, outputs, objects)


def _transformed(name: str, how: Function, fn: Function, *settings: Any) -> Function:
    if is_tracing():
        return partial(how, fn, *settings)
    if not callable(fn):
        raise GradientError(f"{name} takes a function or a script, not a {type(fn).__name__}")
    bound = _Transformed(how, fn, *settings)
    vars(bound).update(__wrapped__=fn, __name__=f"{name}_{getattr(fn, '__name__', 'function')}")
    return _jitted_like(fn, bound)


def _jitted_like(fn: Function, program: Any) -> Jitted:
    if isinstance(fn, Jitted):
        return Jitted(program, fn._device, fn._strict, fn._options)
    return Jitted(program)


def _traced(function: Function, args: Any, kwargs: Any) -> tuple[Program, list[Any]]:
    program, _, snapshot = trace_call(function, args, kwargs, host_copy)
    if not isinstance(program, Program):
        raise GradientError(f"cannot differentiate what cannot be traced: {program}")
    return program, snapshot.objects


def _copied(item: Any) -> Any:
    if is_device_array(item):
        return host_copy(item)
    return np.array(item) if isinstance(item, np.ndarray | np.generic) else item


def _pullback_for_later(fn: Function, primals: Any, result: Any) -> Function:
    """It keeps copies of all that `fn` read, since those arrays may change before it is called."""

    def blank(leaf: Any) -> Any:
        is_array = hasattr(leaf, "dtype") and leaf.dtype.kind == "f"
        return np.zeros(leaf.shape, leaf.dtype) if is_array else None

    blanks, bound = map_leaves(blank, result), _Transformed(traced_pullback, fn)
    vars(bound).update(__wrapped__=fn)
    program, objects = _traced(bound, (primals, blanks), {})
    # A blank is known again by its id, and its place among the inputs goes to the real cotangent.
    kept = [(id(objects[slot]), _copied(objects[slot])) for slot in program.input_slots]
    jitted = _jitted_like(fn, program.graph)

    def pullback(cotangent: Any) -> Any:
        seeds = {id(b): np.asarray(_copied(c), b.dtype) for b, c in paired(blanks, cotangent)}
        outputs = jitted(*(seeds.get(identity, held) for identity, held in kept))
        return rebuild(program.result, outputs if type(outputs) is tuple else [outputs], objects)

    return pullback
