"""Find the syntax tree of a function, if it is sure to be the code that runs."""

from __future__ import annotations
import __future__

import ast
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from minifuser.frontend.breaks.variables import captured_in, own_nodes
from minifuser.frontend.python.readers import code_facts
from minifuser.syntax import syntax_tree

# These look at the frame that they run in, and a piece has another frame than its function.
_SEE_THE_FRAME = {
    *("locals", "vars", "dir", "eval", "exec", "super", "breakpoint", "UnboundLocalError"),
    *("_getframe", "currentframe"),
}
_MAX_DEPTH = 80  # Python's own tools for syntax trees are recursive.

Definition = ast.FunctionDef | ast.Lambda


class CannotSplit(Exception):
    """Says why, as the end of a sentence about the function."""


@dataclass(frozen=True, eq=False)
class Source:
    code: CodeType
    namespace: dict[str, Any]  # The function's globals.
    definition: Definition
    variables: set[str]  # Its own, those of its closure, and the temporaries that we add.
    captured: frozenset[str]  # Those that another function can see.

    @property
    def body(self) -> list[ast.stmt]:
        body = self.definition.body
        return body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]

    def temporary(self) -> str:
        taken = {*self.variables, *code_facts(self.code).global_names}
        name = next(name for n in range(len(taken) + 1) if (name := f"part{n + 1}") not in taken)
        self.variables.add(name)
        return name

    def compiled(self, tree: ast.Module) -> CodeType:
        return _compiled(tree, self.code)


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    definition = _definition(code, "".join(linecache.getlines(code.co_filename)))
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    nodes = list(ast.walk(definition))
    names = {getattr(node, "id", getattr(node, "attr", "")) for node in nodes} | variables
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(definition.body)):
        raise CannotSplit("it is a generator")
    # In a class, Python renames `self.__x`, but would not in a piece. And beside `[x for x in y]`,
    # other lines may read a global `x`, which a piece would take for the local one.
    private = {name for name in names if name.startswith("__") and not name.endswith("__")}
    local_and_global = variables.intersection(code_facts(code).global_names)
    if awkward := (names - variables) & _SEE_THE_FRAME | private | local_and_global:
        raise CannotSplit(f"it uses the name {min(awkward)}")
    if _depth(definition) > _MAX_DEPTH:
        raise CannotSplit("it is nested too deeply")
    captured = captured_in(definition.body).intersection(code.co_cellvars).union(code.co_freevars)
    return Source(code, function.__globals__, definition, variables, frozenset(captured))


def _definition(code: CodeType, text: str) -> Definition:
    """The file may have been edited since it ran, so compile it again and compare."""
    try:
        module = syntax_tree(text)
        # A notebook compiles each statement of a cell alone, and that can give other bytecode.
        alone = [each for each in module.body if each.end_lineno >= code.co_firstlineno][:1]
        units = (_compiled(unit, code) for unit in (ast.Module(alone, []), module))
        is_current = any(code in _functions_in(unit) for unit in units)
    except (SyntaxError, RecursionError):
        is_current = False
    found: list[Any] = (
        [node for node in ast.walk(module) if _defines(node, code)] if is_current else []
    )
    if not found:
        raise CannotSplit("its source cannot be read, or has changed")
    innermost: Definition = found[-1]  # Of two lambdas on one line, the inner one.
    return innermost


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>":
        return False
    # The instructions that only start and end a function have no width.
    spans = [each for each in code.co_positions() if each[3]]
    body = node.body
    return bool(spans) and all(
        (body.lineno, body.col_offset) <= (line, column)
        and (end_line, end_column) <= (body.end_lineno, body.end_col_offset)
        for line, end_line, column, end_column in spans
    )


def _compiled(tree: ast.Module, like: CodeType) -> CodeType:
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(tree, like.co_filename, "exec", flags, dont_inherit=True)
    return code


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _functions_in(inner)


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth
