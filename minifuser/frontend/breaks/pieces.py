"""The pieces of a function: *regions*, which are traced, and *breaks*, which Python runs.

At first the whole body is one region. When a region's trace gives up, it is cut at that statement.
If the statement has blocks, as a loop has, each of those is a new region:

    u = start(n)                    region
    while error > tolerance:        break
        new = sweep(u)                  region
        error = abs(new - u).max()      region, the same one
        print(error)                    break
        u = new                         region
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from minifuser.frontend.breaks.hoisting import computes, hoist
from minifuser.frontend.breaks.source import Source
from minifuser.frontend.breaks.variables import (
    all_nodes,
    deleted_in,
    inputs_of,
    live_before,
    own_containers,
    own_nodes,
    read_in,
    written_in,
)
from minifuser.frontend.fallbacks import Fallback, Place, Why
from minifuser.ir import Origin

# What these make cannot be the result of a trace.
_NEVER_TRACED = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Delete)

Block = list[ast.stmt] | ast.expr  # The body of a loop, say, or a call in its condition.


@dataclass(eq=False)
class Region:
    source: Source
    statements: Sequence[ast.stmt]
    live: set[str]  # The variables that may be read afterwards.
    parts: Sequence[Region | Break] = ()  # Once it has been cut.

    @property
    def inputs(self) -> list[str]:
        """A variable that it may delete is one too. If that comes back absent, it was deleted."""
        deleted = deleted_in(self.statements) & self.live
        return sorted((inputs_of(self.statements) | deleted) & self.source.variables)

    @property
    def written(self) -> set[str]:
        return written_in(self.statements) & self.source.variables

    @property
    def outputs(self) -> list[str]:
        return sorted(self.written & self.live)

    @cached_property
    def computes(self) -> bool:
        return any(map(computes, self.statements))

    @cached_property
    def lines(self) -> tuple[Origin, ...]:
        first = min(each.lineno for each in self.statements)
        return _lines(self.source, first, max(each.end_lineno or 0 for each in self.statements))


@dataclass(frozen=True, eq=False)
class Break:
    source: Source
    statement: ast.stmt
    cause: Fallback | None = None  # None for one that does no work on arrays, such as a `def`.
    blocks: Sequence[Region] = ()  # One for each of `blocks_of(statement)`.

    @property
    def lines(self) -> tuple[Origin, ...]:
        """Without those of its blocks."""
        inside = (block[0].lineno for block in blocks_of(self.statement) if isinstance(block, list))
        last = min(inside, default=(self.statement.end_lineno or 0) + 1) - 1
        return _lines(self.source, self.statement.lineno, last)


def _lines(source: Source, first: int, last: int) -> tuple[Origin, ...]:
    return tuple(Origin(source.code.co_filename, n) for n in range(first, max(first, last) + 1))


def blocks_of(statement: ast.stmt) -> list[Block]:
    blocks: list[Block] = []
    if isinstance(statement, ast.If | ast.While):
        blocks += _conditions(statement.test)
    if isinstance(statement, ast.If | ast.While | ast.For | ast.With | ast.Try | ast.Match):
        clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
        blocks += [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
        blocks += [clause.body for clause in clauses]
    return [block for block in blocks if block]


def _conditions(test: ast.expr) -> Iterator[ast.expr]:
    """The parts of a condition that may work on arrays, as `abs(new - old).max() > 0.1` does."""
    if isinstance(test, ast.BoolOp):
        for value in test.values:
            yield from _conditions(value)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _conditions(test.operand)
    elif any(isinstance(node, ast.Call) for node in ast.walk(test)):
        yield test


def region_of(source: Source, statements: Sequence[ast.stmt], live: set[str]) -> Region:
    """It is cut at once where a trace could miss a write.

    After `def f(): return dt`, a trace of `dt = 2; f()` would find the old `dt` in the closure of
    `f`, since a region's variables are only written once it has run.
    """
    region = Region(source, statements, live | source.captured)
    for at, statement in enumerate(statements):
        if written_in(statement) & source.captured:
            if not _writes_last(statement):
                _cut_out(region, statements, {statement: None})
            elif at + 1 < len(statements):
                _cut_into(region, statements[: at + 1], statements[at + 1 :])
            break
    return region


def _writes_last(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return False
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    is_plain = all(isinstance(n, ast.Name | ast.Tuple | ast.Store) for n in all_nodes(targets))
    return is_plain and not any(isinstance(n, ast.NamedExpr) for n in all_nodes(statement))


def cut(region: Region, cause: Fallback) -> None:
    """Give it parts that may each do better, if there are any."""
    source, statements = region.source, [*region.statements]
    places = (place for place in cause._stack if place.file == source.code.co_filename)
    found = ((at, p) for p in places for at, each in enumerate(statements) if p.is_in(each))
    at, place = next(found, (0, None))
    if place is None:
        return _cut_blindly(region, cause)
    culprit = statements[at]
    if cause._why is Why.LENGTH and len(statements) > 1 and not _is_loop(culprit):
        # The budget ran out here, but the statements before this one may have used most of it.
        return _cut_into(region, statements[:at], [culprit], statements[at + 1 :])
    if cause._why is Why.CHANGE and _is_own_container(place, culprit, source):
        cause = replace(cause, cause="this fills a list or a dict", advice="", _why=Why.PROFIT)
    if blocks_of(culprit):
        return _cut_out(region, statements, {culprit: cause})
    hoisted = hoist(culprit, place, source)
    assert hoisted.culprit
    statements[at : at + 1] = hoisted.statements
    _cut_out(region, statements, {hoisted.culprit: cause} | dict.fromkeys(hoisted.callees))


def _cut_blindly(region: Region, cause: Fallback) -> None:
    """No statement is to blame: the whole is too slow, or one of its outputs is a function, say."""
    statements, half = region.statements, len(region.statements) // 2
    if makers := [each for each in statements if _makes_no_array(each)]:
        _cut_out(region, statements, dict.fromkeys(makers))
    elif loops := [each for each in statements if _is_loop(each)]:
        _cut_out(region, statements, dict.fromkeys(loops, replace(cause, _why=Why.PROFIT)))
    elif half:
        _cut_into(region, statements[:half], statements[half:])
    elif cause._why is not Why.MIXED or blocks_of(statements[0]):
        _cut_out(region, statements, {statements[0]: replace(cause, _why=Why.PROFIT)})


def _is_loop(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.For | ast.While) for node in own_nodes(statement))


def _makes_no_array(statement: ast.stmt) -> bool:
    is_lambda = isinstance(getattr(statement, "value", None), ast.Lambda)
    return is_lambda or isinstance(statement, _NEVER_TRACED)


def _is_own_container(place: Place, statement: ast.stmt, source: Source) -> bool:
    """A trace of the whole function could do `frames.append(u)`, so that is no fault to warn of."""
    own = own_containers(source.body)
    return any(
        isinstance(node, ast.Name) and node.id in own and place.starts_with(node)
        for node in ast.walk(statement)
    )


def _cut_out(
    region: Region, statements: Sequence[ast.stmt], breaks: dict[ast.stmt, Fallback | None]
) -> None:
    runs = groupby(statements, key=lambda each: each if each in breaks else None)
    _cut_into(region, *([*run] for _, run in runs), breaks=breaks)


def _cut_into(
    region: Region,
    *runs: Sequence[ast.stmt],
    breaks: dict[ast.stmt, Fallback | None] | None = None,
) -> None:
    parts: list[Region | Break] = []
    later: list[ast.stmt] = []
    for run in filter(None, reversed(runs)):
        # What is live after the whole region stays so, since a `break` may skip the later parts.
        live = region.live | inputs_of(later)
        if breaks and run[0] in breaks:
            parts.append(_break(region.source, run[0], breaks[run[0]], live))
        else:
            parts.append(region_of(region.source, run, live))
        later = [*run, *later]
    region.parts = parts[::-1]


def _break(source: Source, statement: ast.stmt, cause: Fallback | None, live: set[str]) -> Break:
    # After a block, a loop may start again, and a `try` may go on to any of its other blocks.
    is_simple = isinstance(statement, ast.For | ast.While | ast.If)
    live = live_before(statement, live) if is_simple else live | read_in(statement)
    regions = []
    for block in blocks_of(statement):
        if isinstance(block, ast.expr):
            returned = ast.copy_location(ast.Return(block), block)
            regions.append(region_of(source, [returned], live | read_in(statement)))
        else:
            regions.append(region_of(source, block, live))
    return Break(source, statement, cause, regions)
