"""Find the regions of a split function without calling it, for `explain`.

A region's types depend on what ran before it. So this walks the pieces once, in order, and works
out each region's outputs in the interpreter, which changes nothing. It takes one turn of each loop
and both sides of each branch. It skips what only Python could run, such as a `print` or a SciPy
call. A region that needs the result of such a line is known only after a real call.
"""

from __future__ import annotations

import ast
import builtins
import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from minifuser.compile import Compilation
from minifuser.frontend.breaks.outlining import Jump, traced_code
from minifuser.frontend.breaks.pieces import Break, Region, blocks_of
from minifuser.frontend.breaks.source import Source
from minifuser.frontend.breaks.variables import written_in
from minifuser.frontend.fallbacks import NO_WORK, Fallback, Why, span_of
from minifuser.frontend.program import Program, trace_call
from minifuser.frontend.python.ownership import users_function
from minifuser.frontend.python.readers import ABSENT
from minifuser.frontend.results import rebuild
from minifuser.frontend.trace import TraceOptions
from minifuser.ops.interpreter import run_graph, scalars_as_arrays
from minifuser.runtime.fallback import is_misuse
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.device_arrays import host_copy
from minifuser.runtime.specializer import REGION_BUDGET
from minifuser.runtime.splitting import CURABLE, Cells, Split, contents

_NOT_REACHED = "it needs the result of a line that `explain` does not run"
_RUN_IT = "Call the jitted function first, or use `minifuser run`"
_UNKNOWN = object()


class RegionCall(NamedTuple):
    jitted: Jitted
    args: tuple[Any, ...]


class Survey(NamedTuple):
    compilation: Compilation
    calls: list[RegionCall | None]  # For each of its regions, if the walk came to it.


def survey(jitted: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Survey:
    whole = jitted._specialised(args, kwargs)[0].compilation
    split = whole.fallback and jitted._split_for(whole.fallback)
    if not split:
        return Survey(whole, [])
    walk = _Walk(split, {}, {}, set())
    walk.call(jitted.__wrapped__, args, kwargs)

    regions, breaks, calls = [], [], []
    for piece in split.pieces():
        name = f"{piece.source.code.co_name}, {span_of(piece.lines)}"
        outcome = piece.cause if isinstance(piece, Break) else walk.outcome_of(piece)
        if isinstance(outcome, Compilation):
            regions.append(replace(outcome, name=name, lines=piece.lines))
            calls.append(walk.calls.get(piece))
        elif outcome:
            breaks.append(Compilation(name, fallback=outcome, lines=piece.lines))
    whole = replace(whole, breaks=(*breaks,))
    if regions:
        kernels = tuple(kernel for region in regions for kernel in region.kernels)
        schedule = regions[0].schedule
        whole = replace(whole, steps=(), regions=(*regions,), kernels=kernels, schedule=schedule)
    return Survey(whole, calls)


@dataclass
class _Walk:
    split: Split
    found: dict[Region | Break, Compilation]
    calls: dict[Region | Break, RegionCall]
    active: set[Region]  # The bodies that it is in, so that recursion ends.

    def outcome_of(self, region: Region) -> Compilation | Fallback:
        if found := self.found.get(region):
            return found.fallback or found
        earlier = self.split.outlined.get(region)
        unknown = Fallback(region.lines[0], _NOT_REACHED, _RUN_IT, Why.PROFIT)
        if not region.computes:
            return replace(unknown, cause=NO_WORK, advice="")
        return (earlier and earlier.outcome) or unknown

    def call(self, callee: Any, args: Any, kwargs: Any) -> Any:
        bound: Any = users_function(callee, self.split.home)
        body = bound and self.split.body_of(bound.func)
        if not body or body in self.active:
            return _UNKNOWN
        real = self.split.cells_for(body, bound.func, (*bound.args, *args), bound.keywords | kwargs)
        cells = Cells(CellType)  # New ones, since a closure's own must not change.
        for name, cell in real.items():
            if contents(cell) is not ABSENT:
                cells[name].cell_contents = cell.cell_contents
        self.active.add(body)
        jump = self._region(body, cells)
        self.active.remove(body)
        return jump[1] if jump and jump[1:] else _UNKNOWN

    def _region(self, region: Region, cells: Cells) -> Jump:
        outlined = self.split.outline(region)
        args = outlined.arguments(cells)
        if not region.parts and not any(each is _UNKNOWN for each in args):
            try:
                found = outlined.jitted._specialised(args, {})[0].compilation
            except Exception as error:
                if is_misuse(error):
                    raise
            else:
                self.found[region], self.calls[region] = found, RegionCall(outlined.jitted, args)
                if found.fallback and found.fallback._why in CURABLE:
                    self.split.cut(region, found.fallback)
        if not region.parts:
            return _interpreted(region, cells)
        jump = None
        for part in region.parts:
            jump = (
                self._region(part, cells) if isinstance(part, Region) else self._break(part, cells)
            )
        return jump

    def _break(self, piece: Break, cells: Cells) -> Jump:
        statement, source, value = piece.statement, piece.source, _UNKNOWN
        if blocks_of(statement):
            if isinstance(statement, ast.For):
                first = ast.For(statement.target, statement.iter, [ast.Break()], [])
                _interpreted(_alone(source, first, statement), cells)
            for block in piece.blocks:
                self._region(block, cells)
            return None
        if _only_defines(statement, source):
            with suppress(NameError):  # A default value may name a variable that has none yet.
                self.split.function_of(piece, cells)(None, None)
            return None
        if isinstance(statement, ast.Assign | ast.Expr | ast.Return) and statement.value:
            value = self._value(statement.value, source, cells)
        targets = getattr(statement, "targets", [])
        is_named = len(targets) == 1 and isinstance(targets[0], ast.Name)
        for name in written_in(statement):
            cells[name].cell_contents = value if is_named else _UNKNOWN
        return ("return", value) if isinstance(statement, ast.Return) else None

    def _value(self, expression: ast.expr, source: Source, cells: Cells) -> Any:
        """Of a call of a helper, or of a name such as `np.clip` or `self.step`."""
        match expression:
            case ast.Name(name) if name in source.variables:
                return contents(cells[name])
            case ast.Name(name):
                return source.namespace.get(name, getattr(builtins, name, _UNKNOWN))
            case ast.Attribute(value, name):
                owner = self._value(value, source, cells)
                found = inspect.getattr_static(owner, name, _UNKNOWN)  # A property must not run.
                is_inert = isinstance(found, FunctionType) or not hasattr(type(found), "__get__")
                if isinstance(owner, ModuleType) or is_inert:
                    return getattr(owner, name, _UNKNOWN) if found is not _UNKNOWN else found
            case ast.Call(function, args, keywords):
                names: list[Any] = [each.arg and ast.Constant(each.arg) for each in keywords]
                given = [ast.Tuple(args, ast.Load()), ast.Dict(names, [x.value for x in keywords])]
                returned = ast.Return(ast.Tuple(given, ast.Load()))
                callee = self._value(function, source, cells)
                if users_function(callee, self.split.home):
                    jump = _interpreted(_alone(source, returned, expression), cells)
                    with suppress(TypeError):  # They do not fit its parameters.
                        return self.call(callee, *jump[1]) if jump else _UNKNOWN
        return _UNKNOWN


def _only_defines(statement: ast.stmt, source: Source) -> bool:
    """A `def` or a `lambda` that calls nothing as it is made."""
    made = getattr(statement, "value", statement)
    if not isinstance(made, ast.FunctionDef | ast.Lambda) or getattr(made, "decorator_list", []):
        return False
    targets = getattr(statement, "targets", [statement])
    is_local = all(getattr(x, "id", getattr(x, "name", "")) in source.variables for x in targets)
    return is_local and not any(isinstance(each, ast.Call) for each in ast.walk(made.args))


def _alone(source: Source, statement: ast.stmt, place: ast.AST) -> Region:
    located = ast.fix_missing_locations(ast.copy_location(statement, place))
    return Region(source, [located], written_in(located))


def _interpreted(region: Region, cells: Cells) -> Jump:
    """Give its outputs their values. What it writes into arrays is dropped."""
    args = (ABSENT, *(contents(cells[name]) for name in region.inputs))
    jump, values = None, [_UNKNOWN] * len(region.outputs)
    with suppress(Exception):
        if not any(each is _UNKNOWN for each in args):
            function = FunctionType(traced_code(region), region.source.namespace)
            options = TraceOptions(budget=REGION_BUDGET)
            program, _, snapshot = trace_call(function, args, {}, host_copy, options)
            if isinstance(program, Program):
                inputs = [snapshot.objects[slot] for slot in program.input_slots]
                outputs = run_graph(program.graph, scalars_as_arrays(inputs))
                jump, *values = rebuild(program.result, outputs, snapshot.objects)
    for name, value in zip(region.outputs, values, strict=True):
        if value is not ABSENT:
            cells[name].cell_contents = value
    return jump
