"""Which variables do some statements read and write? A region's inputs and outputs follow.

    change = new - old          reads `new` and `old`, which are its inputs
    error = abs(change).max()   reads `change`, but only after the region has written it

If later statements read only `error`, then `change` is not *live*, and is never stored in memory.
To call too many variables read or live costs some speed. Too few would give a wrong answer.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

Code = ast.AST | Sequence[ast.AST]

# The code inside these runs later, so it sees what a variable holds then.
DELAYED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)


def all_nodes(code: Code) -> Iterator[ast.AST]:
    for tree in [code] if isinstance(code, ast.AST) else code:
        yield from ast.walk(tree)


def own_nodes(code: Code) -> Iterator[ast.AST]:
    """Without what is inside the functions that it defines."""
    stack = [code] if isinstance(code, ast.AST) else [*code]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, DELAYED):
            stack.extend(ast.iter_child_nodes(node))


def read_in(code: Code) -> set[str]:
    names = set()
    for node in all_nodes(code):
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.Nonlocal(declared):
                names.update(declared)
            case ast.Call(_, [ast.Constant(str(text)), *_]):
                # `numexpr.evaluate("a + b")` and `table.query("x > @limit")` look variables up.
                names.update(re.findall(r"\w+", text))
    return names


def written_in(code: Code) -> set[str]:
    names = set()
    for node in all_nodes(code):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias(module, short):
                names.add(short or module.partition(".")[0])
            case _:  # `def f`, `except E as error`, and the patterns of a `match`.
                names.add(getattr(node, "name", None) or getattr(node, "rest", None) or "")
    return names


def deleted_in(code: Code) -> set[str]:
    """By `del x`, or at the end of `except Error as x`."""
    names = set()
    for node in all_nodes(code):
        match node:
            case ast.Name(name, ast.Del()) | ast.ExceptHandler(name=str(name)):
                names.add(name)
    return names


def captured_in(code: Code) -> set[str]:
    delayed = [node for node in all_nodes(code) if isinstance(node, DELAYED)]
    return read_in(delayed)


def inputs_of(statements: Sequence[ast.stmt]) -> set[str]:
    """The variables that they may read before they have written them."""
    names: set[str] = set()
    for statement in reversed(statements):
        names = live_before(statement, names)
    return names


def live_before(statement: ast.stmt, live_after: set[str]) -> set[str]:
    match statement:
        case ast.Assign(targets):
            return live_after - _surely_written(targets) | read_in(statement)
        case ast.For(target, items, body, orelse):
            inside = inputs_of(body) - _surely_written([target])
            return live_after | inside | inputs_of(orelse) | read_in([target, items])
        case ast.While(test, body, orelse) | ast.If(test, body, orelse):
            return live_after | read_in(test) | inputs_of(body) | inputs_of(orelse)
    return live_after | read_in(statement)


def _surely_written(targets: Sequence[ast.expr]) -> set[str]:
    names = set()
    for target in targets:
        match target:
            case ast.Name(name):
                names.add(name)
            case ast.Tuple(items) | ast.List(items):
                names |= _surely_written(items)
    return names


def own_containers(code: Code) -> set[str]:
    """The variables that are given a new list, dict or set, as in `frames = []`."""
    new = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp
    assignments = (node for node in own_nodes(code) if isinstance(node, ast.Assign))
    return written_in(
        [
            target
            for each in assignments
            if any(isinstance(part, new) for part in _parts(each.value))
            for target in each.targets
        ]
    )


def _parts(value: ast.expr) -> list[ast.expr]:
    """Of `[], []` or of `[None] * n`."""
    if isinstance(value, ast.BinOp):
        return [value.left]
    return value.elts if isinstance(value, ast.Tuple) else [value]
