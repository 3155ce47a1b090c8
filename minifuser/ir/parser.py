"""Read the text that printer.py writes. Lark does the syntax, and this file resolves the names."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from minifuser.errors import MinifuserError, ParseError
from minifuser.ir.attributes import Attributes
from minifuser.ir.graph import Graph, Node, Value
from minifuser.ir.origin import Origin, printable
from minifuser.ir.symbol import FUSION_GROUP, Symbol
from minifuser.ir.types import DTYPES, PYTHON_SCALARS, Array, DType, Shape, TensorType

MAX_NESTING = 32  # The compiler itself nests graphs one deep.
MAX_CHARACTERS = 16_000_000  # The longest trace prints as about a fifth of this.

# Version 1 marked a backward node at the end of this comment, and such text is still read.
_ORIGIN_COMMENT = re.compile(r"[ \t]*# (.+):(\d{1,9})(, backward)?[ \t\r]*$", re.MULTILINE)
_TOKEN_MEANINGS = {
    "VALUE": "a value such as %x",
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "ELEMENTS": "elements such as {1, 2}",
    "BACKWARD": "', backward'",
    "STRIDES": "', strides'",
    "$END": "the end of the text",
}


def parse_unchecked(text: str, file: str = "") -> Graph:
    """The graph that `text` spells. Whether its ops and types make sense is for lint to say.

    Given the `file` that the text is from, its errors and its nodes' origins point into that.
    """
    try:
        if len(text) > MAX_CHARACTERS:
            raise ParseError(f"the text is over {MAX_CHARACTERS:,} characters long")
        try:
            main, *sections = _grammar().parse(text).children
        except UnexpectedInput as error:
            raise _error(text, error, _syntax_problem(error)) from None
        return _Reader(text, file, sections).read(main)
    except ParseError as error:
        raise ParseError(f"{file}, {error}" if file else str(error)) from None


@cache
def _grammar() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


def _syntax_problem(error: Any) -> str:
    if isinstance(error, UnexpectedToken):
        found = "the text ends" if error.token.type == "$END" else f"found {error.token[:20]!r}"
        names = error.accepts or error.expected
    elif error.char == "\x1b":
        return "the text holds a terminal's colour codes; save it without colour"
    else:
        found, names = f"found {error.char!r}", error.allowed
    expected = sorted(
        _TOKEN_MEANINGS.get(name) or repr(_grammar().get_terminal(name).pattern.value)
        for name in names
    )
    return f"expected {' or '.join(expected)}, but {found}"


def _error(text: str, place: Any, problem: str) -> ParseError:
    line, column = max(place.line or 1, 1), max(place.column or 1, 1)
    start = max(column - 60, 0)
    shown = printable(text.split("\n")[line - 1][start : start + 120].rstrip().replace("\t", " "))
    pointer = " " * (column - 1 - start) + "^"
    return ParseError(f"line {line}, column {column}: {problem}\n  {shown}\n  {pointer}")


class _Reader:
    def __init__(self, text: str, file: str, sections: list[Any]) -> None:
        self.text, self.file = text, file
        self.depth = 0
        self.unused_sections: dict[Token, Tree[Token]] = {}
        for label, graph in (section.children for section in sections):
            if label in self.unused_sections:
                raise self.error(label, f"there are two sections called {label}")
            self.unused_sections[label] = graph

    def error(self, token: Token, problem: str) -> ParseError:
        return _error(self.text, token, problem)

    def read(self, main: Any) -> Graph:
        graph = self.graph(main)
        for label in self.unused_sections:
            raise self.error(label, f"no node uses the section {label}")
        return graph

    def graph(self, tree: Any) -> Graph:
        inputs, nodes, outputs = tree.children
        scope: dict[str, Value] = {}
        return Graph(
            self.define(inputs, scope),
            tuple(self.node(node, scope) for node in nodes.children),
            self.look_up(outputs, scope),
        )

    def section(self, label: Token) -> Graph:
        # A section is used once, so none can hold itself or be expanded exponentially often.
        if label not in self.unused_sections:
            raise self.error(label, f"this needs a section of its own: 'with {label} = graph(...'")
        if self.depth == MAX_NESTING:
            raise self.error(label, f"graphs are nested more than {MAX_NESTING} deep")
        self.depth += 1
        graph = self.graph(self.unused_sections.pop(label))
        self.depth -= 1
        return graph

    def node(self, tree: Any, scope: dict[str, Value]) -> Node:
        outputs, kind, pairs, uses, close, backward = tree.children
        attributes = Attributes()
        for key, item in (pair.children for pair in pairs.children):
            if key in attributes:
                raise self.error(key, f"the attribute '{key}' is given twice")
            try:
                attributes.set(str(key), self.attribute(item))
            except ParseError:
                raise
            except (MinifuserError, ValueError, OverflowError) as problem:
                raise self.error(key, f"bad value for '{key}': {problem}") from None
        if re.fullmatch(rf"{FUSION_GROUP}_\d+", kind):
            attributes.set("subgraph", self.section(kind))
            kind = FUSION_GROUP
        comment = _ORIGIN_COMMENT.match(self.text, (backward or close).end_pos)
        is_backward = bool(backward or (comment and comment[3]))
        origin = Origin(self.file, close.line)
        if comment and not self.file:
            origin = Origin(comment[1], int(comment[2]))
        inputs = self.look_up(uses, scope)
        results = self.define(outputs, scope)
        return Node(Symbol(str(kind)), inputs, results, attributes, origin, is_backward=is_backward)

    def define(self, tree: Any, scope: dict[str, Value]) -> tuple[Value, ...]:
        values = []
        for name, declared in (declaration.children for declaration in tree.children):
            if name in scope:
                raise self.error(name, f"{name} is defined twice")
            scope[name] = Value(name[1:], self.type(declared) if declared else None)
            values.append(scope[name])
        return tuple(values)

    def look_up(self, tree: Any, scope: dict[str, Value]) -> tuple[Value, ...]:
        for name in tree.children:
            if name not in scope:
                raise self.error(name, f"{name} is used before it is defined")
        return tuple(scope[name] for name in tree.children)

    def type(self, tree: Any) -> TensorType | None:
        name, *rest = tree.children
        if tree.data == "named_type":
            for python_type in PYTHON_SCALARS.values():
                if name == python_type.__name__:
                    return TensorType.of(python_type())
            if name != "Tensor":
                raise self.error(name, f"'{name}' is not a type; try f32[2,3], float or Tensor")
            return None
        shape = self.integers(rest[0])
        strides = self.integers(rest[2], signed=True) if len(rest) > 1 else None
        if strides is not None and len(strides) != len(shape):
            raise self.error(name, f"there are {len(shape)} sizes but {len(strides)} strides")
        return TensorType.make(self.dtype(name), shape, strides)

    def dtype(self, name: Token) -> DType:
        if name not in DTYPES:
            raise self.error(name, f"'{name}' is not a dtype; they are {', '.join(DTYPES)}")
        return DTYPES[name]

    def integers(self, tree: Any, signed: bool = False) -> Shape:
        for token in tree.children:
            if not re.fullmatch(r"-?\d{1,18}" if signed else r"\d{1,18}", token):
                raise self.error(token, f"{token} cannot be a {'stride' if signed else 'size'}")
        return tuple(map(int, tree.children))

    def attribute(self, tree: Any) -> Any:
        match tree.data, tree.children:
            case "list", items:
                return [self.attribute(item) for item in items]
            case "number", [token]:
                return int(token) if token.lstrip("+-").isdigit() else float(token)
            case "string", [token]:
                return json.loads(token)
            case "array", [dtype, sizes, elements]:
                return _array(self.dtype(dtype), self.integers(sizes) if sizes else (), elements)
            case "subgraph", [label]:
                return self.section(label)
        raise self.error(tree.children[0], "a `library_call` function cannot be read from text")


def _array(dtype: DType, shape: Shape, braces: str) -> Array:
    words = [word.strip() for word in braces[1:-1].split(",")] if braces[1:-1].strip() else []
    if dtype.kind == "b":
        words = [{"True": "1", "False": "0"}.get(word, word) for word in words]
    read = {"f": float, "c": complex}.get(dtype.kind, int)
    with np.errstate(over="ignore"):
        return np.array([read(word) for word in words], dtype).reshape(shape)
