"""The front door for gradients: `grad`, `value_and_grad` and `vjp`, as in JAX.

Inside a jitted function they add to its trace. Outside, they make a jitted function of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from minifuser.errors import GradientError
from minifuser.frontend.gradients import Tape, fail, is_numeric, record, source_from
from minifuser.frontend.operands import as_tracer, dummy, leaves_of, map_leaves, pinned
from minifuser.frontend.program import Program, trace_call
from minifuser.frontend.python.trusted import trusted
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Value
from minifuser.ir.memory import is_device_array
from minifuser.ops.interpreter import run_graph
from minifuser.runtime.device_arrays import host_copy
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.specs import CompleteArgumentSpec, RequiresGrad

Function = Callable[..., Any]
Argnums = int | Sequence[int]


@trusted
def grad(fn: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `fn`, whose result must be one float.

    argnums: the position of the argument to differentiate by, or a tuple of them for a tuple of
             gradients. An argument may nest arrays in tuples, lists and dicts.
    has_aux: `fn` returns a pair, of which the second is only passed on: `(gradient, aux)`.
    """
    return _transformed("grad", _grad, fn, argnums, has_aux)


@trusted
def value_and_grad(fn: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Function:
    """Like `grad`, but the function gives `(what fn returns, gradient)`."""
    return _transformed("value_and_grad", _value_and_grad, fn, argnums, has_aux)


@trusted
def vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    """`fn(*primals)`, and a function from the gradient of that to a gradient for each primal.

    Inside a jitted function, the two are compiled together. Outside, each call is traced anew.
    """
    if is_tracing():
        return _forward(fn, primals, {}, range(len(primals)))
    result = _transformed("vjp", _value, fn)(*primals)
    return result, _pullback_for_later(fn, primals, result)


# These run inside a trace, on stand-ins.


@trusted
def _grad(fn: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **kwargs: Any) -> Any:
    result, gradient = _value_and_grad(fn, argnums, has_aux, *args, **kwargs)
    return (gradient, result[1]) if has_aux else gradient


@trusted
def _value_and_grad(
    fn: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    argnums = pinned(argnums, "argnums")
    positions = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not all(isinstance(at, int) and -len(args) <= at < len(args) for at in positions):
        fail(f"argnums is {argnums!r}, but the call has {len(args)} argument(s) by position")
    result, pullback = _forward(fn, args, kwargs, [at % len(args) for at in positions])

    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        fail("with has_aux, the function must return a pair")
    loss = result[0] if has_aux else result
    if not is_numeric(loss) or as_tracer(loss).ndim or as_tracer(loss).dtype.kind != "f":
        found = as_tracer(loss).layout.brief() if is_numeric(loss) else loss.__class__.__name__
        fail(f"the result must be one float, but is {found}. Sum it, or use vjp")
    gradients = pullback([1.0, None] if has_aux else 1.0)
    return result, gradients if positions is argnums else gradients[0]


@trusted
def _value(fn: Function, *primals: Any) -> Any:
    return vjp(fn, *primals)[0]


@trusted
def _pulled_back(fn: Function, primals: Any, seeds: Any) -> Any:
    return vjp(fn, *primals)[1](seeds)


def _forward(
    fn: Function, args: Sequence[Any], kwargs: dict[str, Any], positions: Sequence[int]
) -> tuple[Any, Function]:
    sources: dict[int, Value] = {}  # By the id of each one's stand-in, which `given` keeps alive.
    given = list(args)
    for at in dict.fromkeys(positions):
        given[at] = _with_sources(args[at], f"argument {at}", sources)
    # The function may change a list that it is given, so the gradients follow a copy.
    nests = map_leaves(lambda leaf: leaf, tuple(given[at] for at in positions))
    result, results, tape = record(partial(fn, *given, **kwargs), [*sources.values()])
    return result, partial(_backward, tape, results, nests, [*sources])


def _with_sources(argument: Any, name: str, sources: dict[int, Value]) -> Any:
    """If any of its arrays is marked with `RequiresGrad`, only those get a gradient."""
    leaves = list(leaves_of(argument, RequiresGrad))
    real = map_leaves(lambda each: dummy(each) if isinstance(each, Tracer) else each, leaves)
    marks = [info.requires_grad for info in CompleteArgumentSpec(real, with_grad=True).infos]

    def stand_in(leaf: Any, is_marked: bool) -> Any:
        if leaf is None or (any(marks) and not is_marked):
            return leaf
        source = source_from(leaf.array if is_marked else leaf, name)
        sources[id(source)] = source.value
        return source

    stand_ins = map(stand_in, leaves, marks)
    return map_leaves(lambda _: next(stand_ins), argument, RequiresGrad)


def _backward(tape: Tape, results: Any, nests: Any, ids: list[int], cotangent: Any) -> Any:
    pairs = list(_paired(results, cotangent))
    seeds = [as_tracer(seed, result.dtype).value for result, seed in pairs]
    outputs = tape.gradients([result.value for result, _ in pairs], seeds) if ids else ()
    found = dict(zip(ids, outputs, strict=True))
    return map_leaves(
        lambda leaf: Tracer.new(found[id(leaf)], leaf.is_scalar) if id(leaf) in found else None,
        nests,
    )


def _paired(result: Any, cotangent: Any) -> Iterator[tuple[Any, Any]]:
    """Each float array of a result, with its gradient. None stands for zeros."""
    if result is None or cotangent is None:
        return
    if isinstance(result, dict | tuple | list):
        if _keys_of(cotangent) != _keys_of(result):
            fail("the cotangent must be nested as the function's result is")
        for key in result if isinstance(result, dict) else range(len(result)):
            yield from _paired(result[key], cotangent[key])
    elif result.dtype.kind == "c":
        fail("a complex result has no gradient here")
    elif result.dtype.kind == "f":
        is_array = is_numeric(cotangent) or is_device_array(cotangent)
        found = getattr(cotangent, "shape", ()) if is_array else cotangent.__class__.__name__
        if found != result.shape:
            fail(f"the cotangent must be an array of shape {result.shape}, not {found}")
        yield result, cotangent


def _keys_of(nest: Any) -> Any:
    if isinstance(nest, dict):
        return set(nest)
    return len(nest) if isinstance(nest, tuple | list) else None


# These run outside.


class _Transformed(partial[Any]):
    """One of the functions above, bound to the user's. Called as it is, it runs in NumPy."""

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

    blanks, bound = map_leaves(blank, result), _Transformed(_pulled_back, fn)
    vars(bound).update(__wrapped__=fn)
    program, objects = _traced(bound, (primals, blanks), {})
    kept = [(id(objects[slot]), _copied(objects[slot])) for slot in program.input_slots]
    jitted = _jitted_like(fn, program.graph)

    def pullback(cotangent: Any) -> Any:
        seeds = {id(b): np.asarray(_copied(c), b.dtype) for b, c in _paired(blanks, cotangent)}
        outputs = jitted(*(seeds.get(identity, held) for identity, held in kept))
        return rebuild(program.result, outputs if type(outputs) is tuple else [outputs], objects)

    return pullback
