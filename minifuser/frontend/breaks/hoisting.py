"""Cut one statement around the expression that cannot be traced.

    y = a * b + solve(c + 1)        part1 = a * b
                                    part2 = solve
                                    part3 = c + 1
                                    part4 = part2(part3)     only this line has to run in Python
                                    y = part1 + part4

Whatever Python works out before that expression moves out before it, in the same order. `solve`
might change `a`, and `a * b` must not see that.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field
from typing import Any

from minifuser.frontend.breaks.source import Source
from minifuser.frontend.breaks.variables import all_nodes
from minifuser.frontend.fallbacks import Place


@dataclass
class Hoisted:
    statements: list[ast.stmt] = field(default_factory=list)
    culprit: ast.stmt | None = None
    callees: list[ast.stmt] = field(default_factory=list)  # Such as `part2 = solve`.


def hoist(statement: ast.stmt, place: Place, source: Source) -> Hoisted:
    # With no column, the whole right side would move out, and then be cut again without end.
    if place.column is None or not _can_hoist(statement, source):
        return Hoisted([statement], statement)
    statement, hoisted = copy.deepcopy(statement), Hoisted()
    moved: dict[ast.AST, ast.Name] = {}

    def move_out(expression: ast.expr, parent: ast.AST) -> None:
        name = source.temporary()
        assignment = ast.Assign([ast.Name(name, ast.Store())], _Replace(moved).visit(expression))
        hoisted.statements.append(ast.copy_location(assignment, expression))
        if isinstance(parent, ast.Call) and expression is parent.func:
            hoisted.callees.append(assignment)
        moved[expression] = ast.copy_location(ast.Name(name, ast.Load()), expression)

    path = _path_to(statement, place)
    for parent, child in zip(path, [*path[1:], None], strict=True):
        operands = _operands(parent)
        earlier = operands[: operands.index(child)] if child in operands else operands
        if child or any(map(computes, earlier)):
            for operand in earlier:
                if not _is_stable(operand, source):
                    move_out(operand, parent)
    is_inside = len(path) > 1 + isinstance(statement, ast.Expr)
    if is_inside and isinstance(path[-1], ast.expr):
        move_out(path[-1], statement)
    hoisted.statements.append(_Replace(moved).visit(statement))
    hoisted.culprit = hoisted.statements[-2 if is_inside else -1]
    return hoisted


def _can_hoist(statement: ast.stmt, source: Source) -> bool:
    """`x[i] += f()` reads `x[i]` first, and `f(*items, g())` uses up `items` first."""
    if isinstance(statement, ast.AugAssign) and not _is_stable(statement.target, source):
        return False
    return not any(
        isinstance(node, ast.NamedExpr | ast.Starred)
        or (isinstance(node, ast.keyword) and not node.arg)
        for node in all_nodes(statement)
    )


def _operands(node: ast.AST) -> list[ast.expr]:
    """What Python always works out before it, in order. In `a and b`, it may skip `b`."""
    match node:
        case ast.Call(function, args, keywords):
            return [function, *args, *(keyword.value for keyword in keywords)]
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            return [left, right]
        case ast.Subscript(value, key):
            return [value, key]
        case ast.Tuple(items) | ast.List(items):
            return items
        case ast.UnaryOp(_, value) | ast.Attribute(value):
            return [value]
        case ast.Assign() | ast.AugAssign() | ast.Expr() | ast.Return() if node.value:
            return [node.value]
    return []


def _path_to(statement: ast.stmt, place: Place) -> list[ast.AST]:
    """From the statement down to the expression at this place, or to the call that it names."""
    path: list[ast.AST] = [statement]
    while inner := next(filter(place.is_in, _operands(path[-1])), None):
        is_callee = isinstance(path[-1], ast.Call) and inner is path[-1].func
        if is_callee and not any(
            isinstance(n, ast.Call) and place.is_in(n) for n in ast.walk(inner)
        ):
            break
        path.append(inner)
    return path


def _is_stable(expression: ast.expr, source: Source) -> bool:
    """Whether it has the same value after any call."""
    if isinstance(expression, ast.Name):
        return expression.id in source.variables - source.captured
    return isinstance(expression, ast.Constant)


def computes(code: ast.AST) -> bool:
    """Whether it may do more than look things up and pass them on."""
    work = ast.BinOp | ast.Call | ast.Compare | ast.AugAssign
    return any(isinstance(node, work) for node in ast.walk(code))


class _Replace(ast.NodeTransformer):
    def __init__(self, replacements: dict[ast.AST, ast.Name]) -> None:
        self.replacements = replacements

    def visit(self, node: ast.AST) -> Any:
        return self.replacements.get(node) or self.generic_visit(node)
