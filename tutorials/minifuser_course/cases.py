"""The kinds of test case that several exercises use."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

import numpy as np

import minifuser as mf
from minifuser.checks.verification import Verification
from minifuser.display.checks import first_mismatch
from minifuser.ir import Graph, TensorType, Value
from minifuser.ir.types import Array, Shape
from minifuser.ops import lint
from minifuser.ops.emitter import Emitter
from minifuser.ops.interpreter import run_graph
from minifuser_course.exercise import Case, Solution, Wrong

_SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], np.float32)


def call_case(reference: Solution, *args: Any, normal: Callable[[Any], Any] = lambda x: x) -> Case:
    """The solution must return what the reference does, or raise the same kind of error."""

    def check(solution: Solution) -> None:
        try:
            expected = reference(*args)
        except (ValueError, mf.MinifuserError) as error:
            try:
                got = solution(*copy.deepcopy(args))
            except type(error):
                return
            raise Wrong(f"it raises {type(error).__name__}", repr(got)) from None
        got = solution(*copy.deepcopy(args))
        if got is None or normal(got) != normal(expected):
            raise Wrong(repr(expected), repr(got))

    return Case(f"{reference.__name__}({', '.join(map(repr, args))})", check)


def numbers(random: Random, shape: Shape) -> Array:
    return np.random.default_rng(random.getrandbits(32)).standard_normal(shape, np.float32)


def function_of(text: str, *parameters: str) -> Any:
    return eval(f"lambda {', '.join(parameters)}: {text}", {"np": np, "mf": mf, "__name__": ""})


def described(text: str, arrays: dict[str, Array]) -> str:
    types = ", ".join(f"{name}: {TensorType.of(array)}" for name, array in arrays.items())
    return f"the program `{text}`, with {types}"


def program_case(
    part: str,
    random: Random,
    text: str,
    then: Callable[[mf.Compilation], None] = lambda compilation: None,
    **inputs: Shape | Array,
) -> Case:
    """Compile an expression with the solution in its place, and check every step and kernel."""
    arrays = {
        name: numbers(random, each) if isinstance(each, tuple) else each
        for name, each in inputs.items()
    }

    def check(solution: Solution) -> None:
        options = mf.Options("plain", replace={part: solution})
        jitted = mf.jit(function_of(text, *arrays), options=options)
        verification = Verification(jitted, *arrays.values())
        if fallback := verification.compilation.fallback:
            raise Wrong("it compiles", fallback)
        then(verification.compilation)
        if found := verification.first_divergence:
            got = f"a difference, first in {found.subject}. {first_mismatch(found)}"
            if found in verification.kernels and part != "heaviside":  # That is not yet taught.
                kernel = verification.compilation.kernels[verification.kernels.index(found)]
                got = "\n".join([got, *kernel.source.splitlines()[kernel.entry_line :]])
            raise Wrong("NumPy's answer", got)

    return Case(described(text, arrays), check, is_whole_program=True)


def gradient_case(
    part: str, text: str, cotangent: Array, expected: tuple[Any, ...], **arrays: Array
) -> Case:
    def check(solution: Solution) -> None:
        function = function_of(text, *arrays)
        options = mf.Options(replace={part: solution})
        jitted = mf.jit(lambda g, *primals: mf.vjp(function, *primals)[1](g), options=options)
        inputs = [cotangent, *arrays.values()]
        results = run_graph(mf.explain(jitted, *inputs).steps[-1].graph, inputs)
        for name, got, wanted in zip(arrays, results, expected, strict=True):
            if got.shape != np.shape(wanted) or not np.allclose(got, wanted, rtol=1e-4, atol=1e-5):
                given = "".join(f", {key} = {array}" for key, array in arrays.items())
                raise Wrong(f"for g = {cotangent}{given}, the gradient of {name} is {wanted}", got)

    return Case(described(text, arrays), check)


def kernels(count: int) -> Callable[[mf.Compilation], None]:
    def check(compilation: mf.Compilation) -> None:
        if len(compilation.kernels) != count:
            raise Wrong(f"{count} kernel(s)", f"{len(compilation.kernels)} kernel(s)")

    return check


def pass_cases(
    reference: Solution, random: Random, ops: list[str], constants: list[float]
) -> Iterator[Case]:
    """A pass must keep every bit of a small graph's results, and leave no more nodes than ours."""
    for size in [1, 2, 2, 3, 3, 4, 5, 7, 10] * 60:
        graph = _random_graph(random, size, ops, constants)
        shown = f"this graph\n{graph}"
        yield Case(shown, partial(_check_pass, reference, graph, numbers(random, (3, 5))))


def _random_graph(random: Random, size: int, ops: list[str], constants: list[float]) -> Graph:
    emitter = Emitter()
    values = [emitter.value("x", TensorType.make(np.float32, (3, 5)))]

    def operand() -> Value:
        if constants and random.random() < 0.4:
            return emitter.constant(np.float32(random.choice(constants)))
        return random.choice([*values, values[-1]])

    for op in random.choices(ops, k=size):
        first = operand()
        if op in ("sum", "max"):
            axes = random.sample(range(first.type.rank), min(first.type.rank, 1))
            values.append(emitter.emit(op, first, axes=axes))
        elif op == "numpy::sinc":
            values.append(emitter.emit(op, first, type=first.type, arguments="_0"))
        else:
            others = [operand()] if op in ("add", "sub", "mul", "div") else []
            values.append(emitter.emit(op, first, *others))
    return emitter.graph(values[:1], [values[-1], *random.sample(values, random.randint(0, 1))])


def _check_pass(reference: Solution, graph: Graph, x: Array, solution: Solution) -> None:
    expected, got = reference(graph), solution(graph)
    if not isinstance(got, Graph):
        raise Wrong("a Graph", repr(got))
    try:
        lint(got)
    except mf.MinifuserError as error:
        raise Wrong("a graph that passes lint", f"{error}\n{got}") from None
    if len(got.inputs) != 1 or len(got.outputs) != len(graph.outputs):
        raise Wrong("as many inputs and results as before", got)
    for data in (x, np.vstack([x[:2], _SPECIAL])):
        for old, new in zip(run_graph(graph, [data]), run_graph(got, [data]), strict=True):
            if _bits(old) != _bits(new):
                raise Wrong(f"for x =\n{data}\nthe result\n{old}", f"{new}\nfrom\n{got}")
    loses_a_call = len(_calls(got)) < len(_calls(expected))
    if _cost(got) > _cost(expected) or loses_a_call:
        raise Wrong(expected, got)


def _bits(array: Array) -> object:
    """-0.0 is not 0.0, but one NaN is as good as another."""
    return array.shape, array.dtype, np.where(np.isnan(array), np.nan, array).tobytes()


def _calls(graph: Graph) -> list[object]:
    return [node for node in graph.nodes if node.kind.namespace]


def _cost(graph: Graph) -> tuple[int, int]:
    return sum(node.kind != "Constant" for node in graph.nodes), len(graph.nodes)
