"""What `grad` and `vjp` do inside a trace, where every array is a stand-in.

They run the user's function on a tape, and match nests of arguments and results with gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from minifuser.autodiff.tape import Tape, fail, is_numeric, record, source_from
from minifuser.frontend.arguments import RequiresGrad
from minifuser.frontend.operands import as_tracer, leaves_of, map_leaves, pinned
from minifuser.frontend.python.trusted import trusted
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Value
from minifuser.ir.memory import is_device_array

Function = Callable[..., Any]
Argnums = int | Sequence[int]


@trusted
def traced_grad(fn: Function, argnums: Argnums, has_aux: bool, /, *args: Any, **kwargs: Any) -> Any:
    result, gradient = traced_value_and_grad(fn, argnums, has_aux, *args, **kwargs)
    return (gradient, result[1]) if has_aux else gradient


@trusted
def traced_value_and_grad(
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
def traced_vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    return _forward(fn, primals, {}, range(len(primals)))


@trusted
def traced_value(fn: Function, *primals: Any) -> Any:
    return traced_vjp(fn, *primals)[0]


@trusted
def traced_pullback(fn: Function, primals: Any, seeds: Any) -> Any:
    return traced_vjp(fn, *primals)[1](seeds)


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
    marks = [isinstance(leaf, RequiresGrad) for leaf in leaves]

    def stand_in(leaf: Any, is_marked: bool) -> Any:
        if leaf is None or (any(marks) and not is_marked):
            return leaf
        source = source_from(leaf.array if is_marked else leaf, name)
        sources[id(source)] = source.value
        return source

    stand_ins = map(stand_in, leaves, marks)
    return map_leaves(lambda _: next(stand_ins), argument, RequiresGrad)


def _backward(tape: Tape, results: Any, nests: Any, ids: list[int], cotangent: Any) -> Any:
    pairs = list(paired(results, cotangent))
    seeds = [as_tracer(seed, result.dtype).value for result, seed in pairs]
    outputs = tape.gradients([result.value for result, _ in pairs], seeds) if ids else ()
    found = dict(zip(ids, outputs, strict=True))
    return map_leaves(
        lambda leaf: Tracer.new(found[id(leaf)], leaf.is_scalar) if id(leaf) in found else None,
        nests,
    )


def paired(result: Any, cotangent: Any) -> Iterator[tuple[Any, Any]]:
    """Each float array of a result, with its gradient. None stands for zeros."""
    if result is None or cotangent is None:
        return
    if isinstance(result, dict | tuple | list):
        if _keys_of(cotangent) != _keys_of(result):
            fail("the cotangent must be nested as the function's result is")
        for key in result if isinstance(result, dict) else range(len(result)):
            yield from paired(result[key], cotangent[key])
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
