"""Library calls: functions with no kernel, which run on the host between kernels.

    %sorted : f32[4,5] = numpy::sort[arguments="_0, axis=-1"](%x)
    %square : float = python::mul[arguments="_0, _0"](%step)

The node's kind names the function. `arguments` is the call as Python would write it, with `_0`
for the node's first input, or `_0[()]` if that is passed as a NumPy scalar. The text is never
executed: it may hold only literals.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial, reduce
from importlib.resources import files
from typing import Any

import numpy as np

from minifuser.ir.attributes import AttributeKind
from minifuser.ir.graph import Node
from minifuser.ir.types import DTYPE_NAMES, DTYPES
from minifuser.ops.record import Op, Role
from minifuser.syntax import syntax_tree

# fmt: off
# Each gives new arrays, whose types follow from those of the operands, with no size of their own.
KEEP_THEIR_SIZES = {f"numpy::{name}" for name in (
    "sort", "argsort", "median", "searchsorted",
    "digitize", "interp", "gradient", "trapezoid", "trace", "cross", "angle", "sinc", "isclose",
    "allclose", "array_equal", "nansum", "average",
    "fft.fft", "fft.ifft", "fft.fft2", "fft.ifft2", "fft.fftn", "fft.ifftn",
    "fft.fftshift", "fft.ifftshift",
    "linalg.solve", "linalg.inv", "linalg.pinv", "linalg.det", "linalg.slogdet", "linalg.norm",
    "linalg.cholesky", "linalg.qr", "linalg.svd", "linalg.eigh", "linalg.eigvalsh",
)}
# fmt: on
INDEX_TRICKS = ("r_", "c_", "mgrid", "ogrid")
PYTHON_ARITHMETIC = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift",
    "rshift", "neg", "pos", "abs", "invert",
)  # fmt: skip
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")

Reader = Callable[[Sequence[Any]], Any]  # From the operands to one argument.

_NAMED_LITERALS = {"inf": np.inf, "nan": np.nan, **DTYPES}


def library_of(node: Node) -> str:
    """Who runs a library call."""
    return getattr(node.attributes.as_dict().get("function"), "library", "NumPy")


def with_items(array: Any, key: Any, items: Any, through: Sequence[Any] = ()) -> Any:
    """`array[key] = items`, as a pure function. With `through=[a, b]` it is `array[a][b][key]`."""
    result = array.copy(order="K")
    reduce(operator.getitem, through, result)[key] = items
    return result


def item_of(array: Any, *index: Any) -> Any:
    return array.item(*index)


@cache
def library_functions() -> dict[str, Callable[..., Any]]:
    """Every function that a node's kind may name. All are pure.

    The list is written out, so that nothing which a later NumPy adds can be reached from a file.
    """
    functions: dict[str, Callable[..., Any]] = {}
    for name in (files("minifuser.ops") / "pure_functions.txt").read_text("utf-8").split():
        with suppress(AttributeError):  # Some other version of NumPy may lack it.
            function = functions[f"numpy::{name}"] = operator.attrgetter(name)(np)
            if isinstance(function, np.ufunc):
                functions |= {f"numpy::{name}.{m}": getattr(function, m) for m in UFUNC_METHODS}
    functions |= {f"numpy::{name}": getattr(np, name).__getitem__ for name in INDEX_TRICKS}
    functions |= {"numpy::getitem": operator.getitem, "numpy::setitem": with_items}
    functions |= {
        "numpy::item": item_of,
        "python::float": float,
        "python::int": int,
        "python::round": round,
    }
    return functions | {f"python::{name}": getattr(operator, name) for name in PYTHON_ARITHMETIC}


@lru_cache(maxsize=1024)
def library_op(kind: str) -> Op | None:
    """The record for a kind such as `numpy::sort`. A `user::` node carries its own function."""
    attributes = {"arguments": AttributeKind.STRING}
    if kind.startswith("user::"):
        attributes["function"] = AttributeKind.FUNCTION
        return Op(kind, Role.LIBRARY, None, None, _call, attributes)
    if kind not in library_functions():
        return None
    role = Role.HOST if kind.startswith("python::") else Role.LIBRARY
    return Op(
        kind, role, None, None, partial(_call, function=library_functions()[kind]), attributes
    )


def _call(
    *operands: Any, function: Callable[..., Any], arguments: str, read_only: bool = True
) -> Any:
    # Other nodes may still read an operand, so a function that writes to one has to fail.
    args, kwargs = read_arguments(
        arguments, [*map(_read_only, operands)] if read_only else operands
    )
    return function(*args, **kwargs)


def _read_only(operand: Any) -> Any:
    if isinstance(operand, np.ndarray):
        operand = operand.view()
        operand.flags.writeable = False
    return operand


def write_arguments(
    args: Sequence[Any], kwargs: dict[str, Any], number_of: Callable[[Any], int]
) -> str:
    """The text of a call. Whatever is no literal becomes an operand, numbered by `number_of`."""

    def text(item: Any) -> str:
        kind = type(item)
        if item is None or item is ... or kind in (bool, int, float, str):
            return "..." if item is ... else repr(item)
        if kind is slice:
            return f"slice({text(item.start)}, {text(item.stop)}, {text(item.step)})"
        if kind is complex:
            return f"complex({item.real!r}, {item.imag!r})"
        if issubclass(kind, list | range):
            return f"[{', '.join(map(text, item))}]"
        if issubclass(kind, tuple):
            return f"({', '.join(map(text, item))}{',' * (len(item) == 1)})"
        if issubclass(kind, dict):
            return f"{{{', '.join(f'{text(key)}: {text(each)}' for key, each in item.items())}}}"
        if issubclass(kind, type | np.dtype) and np.dtype(item) in DTYPE_NAMES:
            return DTYPE_NAMES[np.dtype(item)]
        return f"_{number_of(item)}{'[()]' * isinstance(item, np.generic)}"

    return ", ".join([*map(text, args), *(f"{key}={text(item)}" for key, item in kwargs.items())])


def read_arguments(text: str, operands: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The inverse of `write_arguments`. Raises ValueError for anything that it does not write."""
    args, kwargs = _readers(text, len(operands))
    return [read(operands) for read in args], {key: read(operands) for key, read in kwargs}


@lru_cache(maxsize=1024)
def _readers(text: str, count: int) -> tuple[list[Reader], list[tuple[str, Reader]]]:
    """To walk the syntax tree takes longer than most small calls, so that is done only once."""
    call = _call_with(text)
    keywords = [(str(keyword.arg), _reader(keyword.value, count)) for keyword in call.keywords]
    return [_reader(arg, count) for arg in call.args], keywords


def _reader(tree: ast.expr, count: int) -> Reader:
    def of_parts(make: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Reader:
        readers = [_reader(part, count) for part in parts]
        return lambda operands: make([read(operands) for read in readers])

    match tree:
        case ast.Constant(value):
            return lambda _: value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) | ast.Name("inf") as number):
            return of_parts(lambda parts: -parts[0], [number])
        case ast.List(items):
            return of_parts(list, items)
        case ast.Tuple(items):
            return of_parts(tuple, items)
        case ast.Dict(keys, items) if all(keys):
            pairs: Any = zip(keys, items, strict=True)
            return of_parts(dict, [ast.Tuple([*pair]) for pair in pairs])
        case ast.Subscript(ast.Name() as operand, ast.Tuple([])):
            return of_parts(lambda parts: np.asarray(parts[0])[()], [operand])
        case ast.Call(ast.Name("slice"), [_, _, _] as bounds, []):
            return of_parts(lambda parts: slice(*parts), bounds)
        case ast.Call(ast.Name("complex"), [_, _] as halves, []):
            return of_parts(lambda parts: complex(*parts), halves)
        case ast.Name(name) if name in _NAMED_LITERALS:
            return lambda _: _NAMED_LITERALS[name]
        case ast.Name(name) if re.fullmatch(r"_\d+", name) and int(name[1:]) < count:
            return operator.itemgetter(int(name[1:]))
    raise ValueError(f"`{ast.unparse(tree)}` is neither a literal nor one of the node's inputs")


def _call_with(text: str) -> ast.Call:
    try:
        call = syntax_tree(f"call({text})", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        call = None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError(f"{text!r} is not a list of arguments")
    return call
