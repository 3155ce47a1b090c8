"""Make a function of some statements. It keeps their file and lines, for tracebacks and origins.

All the pieces of one call share its variables, as closures do. A piece cannot leave a loop that
is outside it, so it returns a *jump*: `("break",)`, `("continue",)` or `("return", value)`.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any

from minifuser.frontend.breaks.pieces import Break, Region, blocks_of
from minifuser.frontend.breaks.source import Source
from minifuser.frontend.breaks.variables import DELAYED, own_nodes, read_in
from minifuser.syntax import syntax_tree

Jump = tuple[Any, ...] | None


def plain_code(region: Region) -> CodeType:
    """Runs the statements as they are."""
    return _closure(region.source, [], copy.deepcopy([*region.statements]))


def traced_code(region: Region) -> CodeType:
    """A function from its inputs to its jump and its outputs, which can be jitted.

    A variable with no value is passed and returned as the first argument, `absent`.
    """
    source, inputs, outputs = region.source, region.inputs, region.outputs
    variables = (read_in(region.statements) | region.written) & source.variables
    lines = [f"def OUTER(ABSENT, {', '.join(inputs)}):"]
    lines += [f"  {name}: object" for name in sorted(variables.difference(inputs))]
    lines += [f"  if {name} is ABSENT: del {name}" for name in inputs]
    lines += ["  BODY", "  JUMP = INNER()"]
    lines += [f"  try: {name}\n  except NameError: {name} = ABSENT" for name in outputs]
    lines += [f"  return JUMP, {', '.join(outputs)}"]
    inner = _inner(source, variables, [], copy.deepcopy([*region.statements]))
    return _function_in(source.compiled(_module(source, "\n".join(lines), inner)), source)


def break_code(piece: Break) -> CodeType:
    """Runs the statement, but hands its blocks to `run`, and what it calls to `enter`.

    Each block comes with a `credit`. Once that is used up, the original runs, at Python's speed:

        for step in range(n):
            if credit0.left > 0:
                jump = run(credit0)
                ...                        # Break, continue or return, if the jump says so.
            else:
                u = sweep(u)
    """
    statement = copy.deepcopy(piece.statement)
    blocks = blocks_of(statement)
    hooks = _Hooks()
    for number, block in enumerate(blocks):
        if isinstance(block, ast.expr):
            choice = f"RUN(CREDIT{number})[1] if CREDIT{number}.left > 0 else BODY"
            hooks.ready[block] = _template(choice, block, block)[0].value
        else:
            block[:] = _template(_BLOCK.format(number), block[0], block[:])
            hooks.ready[block[0]] = block[0]
    parameters = ["RUN", "ENTER", *(f"CREDIT{number}" for number in range(len(blocks)))]
    return _closure(piece.source, parameters, [hooks.visit(statement)])


_BLOCK = """
if CREDIT{0}.left > 0:
    if JUMP := RUN(CREDIT{0}):
        if JUMP[0] == "break": break
        if JUMP[0] == "continue": continue
        return JUMP[1]
else:
    BODY
"""


def binding_code(source: Source) -> CodeType:
    """Takes the function's own parameters, and returns their values, in the code's order."""
    code, parameters = source.code, copy.deepcopy(source.definition.args)
    count = sum(isinstance(node, ast.arg) for node in own_nodes(parameters))
    values = ", ".join(f"{name!r}: {name}" for name in code.co_varnames[:count])
    module = _module(source, f"def OUTER(): return {{{values}}}", [])
    function: Any = module.body[0]
    function.args = parameters
    return _function_in(source.compiled(module), source)


def _closure(source: Source, parameters: Sequence[str], body: list[ast.stmt]) -> CodeType:
    """It names every variable, so that a library that looks at its caller's frame finds them."""
    variables = [*source.variables]
    lines = ["def OUTER():", *(f"  {name}: object" for name in variables), "  BODY"]
    module = _module(source, "\n".join(lines), _inner(source, variables, parameters, body))
    return _function_in(_function_in(source.compiled(module), source), source)


def _inner(
    source: Source, variables: Iterable[str], parameters: Sequence[str], body: list[ast.stmt]
) -> list[ast.stmt]:
    declared = (node for node in own_nodes(source.body) if isinstance(node, ast.Global))
    lines = [f"def INNER({', '.join(parameters)}):"]
    lines += [f"  nonlocal {name}" for name in variables]
    lines += [f"  global {name}" for node in declared for name in node.names]
    body = [_Jumps().visit(statement) for statement in body]
    return _template("\n".join([*lines, "  BODY"]), source.definition, body, is_point=True)


def _module(source: Source, text: str, body: list[ast.stmt]) -> ast.Module:
    return ast.fix_missing_locations(
        ast.Module(_template(text, source.definition, body, is_point=True), [])
    )


def _function_in(code: CodeType, source: Source) -> CodeType:
    """The last function that this code defines, named as the user's is."""

    def named(inner: Any) -> Any:
        if not isinstance(inner, CodeType) or inner.co_name not in map(_hidden, ("OUTER", "INNER")):
            return inner
        return inner.replace(
            co_name=source.code.co_name,
            co_qualname=source.code.co_qualname,
            co_consts=tuple(map(named, inner.co_consts)),
        )

    found: CodeType = named([each for each in code.co_consts if isinstance(each, CodeType)][-1])
    return found


def _template(text: str, at: Any, body: Any, is_point: bool = False) -> list[Any]:
    """Parse the text as if it stood where `at` does, and put `body` in place of the word BODY.

    Code that `is_point` lies inside no statement of the user's, so none is blamed for it.
    """
    module = syntax_tree(text)
    for node in ast.walk(module):
        ast.copy_location(node, at)
        if is_point and hasattr(node, "lineno"):
            node.end_lineno, node.end_col_offset = at.lineno, at.col_offset  # type: ignore[attr-defined]
        for field in ("id", "arg", "name"):
            if (name := getattr(node, field, None)) and name.rstrip("0123456789") in _OUR_WORDS:
                setattr(node, field, _hidden(name))
    statements: list[Any] = _Fill(body).visit(module).body
    return statements


_OUR_WORDS = {"OUTER", "INNER", "BODY", "JUMP", "ABSENT", "RUN", "ENTER", "CREDIT"}


def _hidden(name: str) -> str:
    """No variable of the user's is named so: `source_of` turns away a function that has one."""
    return f"__{name.lower()}"


class _Fill(ast.NodeTransformer):
    def __init__(self, body: Any) -> None:
        self.body = body

    def visit_Name(self, node: ast.Name) -> Any:
        return self.body if node.id == _hidden("BODY") else node

    def visit_Expr(self, node: ast.Expr) -> Any:
        is_body = isinstance(node.value, ast.Name) and node.value.id == _hidden("BODY")
        return self.body if is_body else self.generic_visit(node)


class _Hooks(ast.NodeTransformer):
    """`f(x)` becomes `enter(f)(x)`, except in the blocks, which have hooks of their own."""

    def __init__(self) -> None:
        self.ready: dict[ast.AST, ast.AST] = {}

    def visit(self, node: ast.AST) -> Any:
        if node in self.ready or isinstance(node, DELAYED):
            return self.ready.get(node, node)
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.func = _template("ENTER(BODY)", node.func, node.func)[0].value
        return node


class _Jumps(ast.NodeTransformer):
    def __init__(self) -> None:
        self.loops = 0  # Around the statement that is visited.

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Return(value):
                return _template("return 'return', BODY", node, value or ast.Constant(None))[0]
            case ast.Break() | ast.Continue() if not self.loops:
                return _template(f"return {type(node).__name__.lower()!r},", node, None)[0]
            case ast.For() | ast.While():
                node.orelse = [*map(self.visit, node.orelse)]
                self.loops += 1
                node.body = [*map(self.visit, node.body)]
                self.loops -= 1
                return node
            case ast.AnnAssign(target, _, value) if value:  # A nonlocal may have no annotation.
                return ast.copy_location(ast.Assign([target], value), node)
            case ast.AnnAssign(ast.Name()) | ast.Global() | ast.Nonlocal():
                return ast.copy_location(ast.Pass(), node)
        return node if isinstance(node, (*DELAYED, ast.expr)) else self.generic_visit(node)
