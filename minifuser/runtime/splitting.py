"""Run a function in pieces: its regions compiled, and the rest in Python.

frontend/breaks/ makes the pieces. A region is cut when its trace gives up, in the middle of the
call, and stays cut for later calls.

A compiled region changes nothing until it has succeeded. So whenever it cannot run, or raises, its
statements run as they were written, and do or raise just what they would have.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from minifuser.compile import Compilation
from minifuser.frontend.breaks.outlining import (
    Jump,
    binding_code,
    break_code,
    plain_code,
    traced_code,
)
from minifuser.frontend.breaks.pieces import Break, Region, cut, region_of
from minifuser.frontend.breaks.source import CannotSplit, Source, source_of
from minifuser.frontend.fallbacks import Fallback, Why
from minifuser.frontend.python.ownership import users_function
from minifuser.frontend.python.readers import ABSENT

if TYPE_CHECKING:
    from minifuser.runtime.jitted import Jitted

# To try a region takes some microseconds, which a loop of tiny steps cannot afford. So within one
# call, a region gets a few tries, and more after one that led to a kernel.
TRIES, MORE_TRIES = 3, 12
# Deeper calls run as they are. Each level of ours takes several frames of Python's limited stack.
MAX_DEPTH = 8
# A region that falls back for one of these may have parts that do not.
CURABLE = (Why.CONSTRUCT, Why.CHANGE, Why.LENGTH, Why.VARYING, Why.MIXED)

Cells = defaultdict[str, CellType]


@dataclass(eq=False)
class Outlined:
    """A region as a jitted function."""

    jitted: Jitted
    inputs: list[str]
    outputs: list[str]
    dead: set[str]  # What it writes, and nothing reads afterwards.
    outcome: Compilation | Fallback | None = None  # The best so far, for `explain`.

    def arguments(self, cells: Cells) -> tuple[Any, ...]:
        return ABSENT, *[contents(cells[name]) for name in self.inputs]

    def store(self, cells: Cells, values: tuple[Any, ...]) -> None:
        for name in self.dead:
            del cells[name].cell_contents
        for name, value in zip(self.outputs, values, strict=True):
            if value is not ABSENT:
                cells[name].cell_contents = value
            elif name in self.inputs:  # Any other was just not written, and keeps its old value.
                del cells[name].cell_contents


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


class Split:
    """The pieces of one function and of its helpers, as far as its calls have found them."""

    def __init__(self, home: str, jit: Callable[[FunctionType], Jitted]) -> None:
        self.home, self._jit = home, jit
        self.bodies: dict[tuple[CodeType, int], Region | None] = {}
        self.outlined: dict[Region, Outlined] = {}
        self.cutting = threading.RLock()
        self._code: Callable[[Any], CodeType] = cache(_code_of)

    def body_of(self, function: FunctionType, cause: Fallback | None = None) -> Region | None:
        """Given the `cause` for which its trace gave up, it need not be traced again."""
        key = function.__code__, id(function.__globals__)
        if key not in self.bodies:
            with self.cutting:
                body = None
                with suppress(CannotSplit):
                    source = source_of(function)
                    body = region_of(source, source.body, set())
                if body and cause and not body.parts:
                    cut(body, cause)
                self.bodies[key] = body
        return self.bodies[key]

    def outline(self, region: Region) -> Outlined:
        if region not in self.outlined:
            jitted = self._jit(FunctionType(traced_code(region), region.source.namespace))
            dead = region.written.difference(region.outputs)
            self.outlined[region] = Outlined(jitted, region.inputs, region.outputs, dead)
        return self.outlined[region]

    def cut(self, region: Region, cause: Fallback) -> None:
        with self.cutting:
            if not region.parts:
                cut(region, cause)

    def cells_for(self, body: Region, function: FunctionType, args: Any, kwargs: Any) -> Cells:
        """The variables of a new call. Wrong arguments raise what the function itself would."""
        bind = FunctionType(self._code(body.source), {}, None, function.__defaults__)
        bind.__kwdefaults__ = function.__kwdefaults__
        cells = Cells(CellType, {name: CellType(x) for name, x in bind(*args, **kwargs).items()})
        cells.update(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return cells

    def function_of(self, piece: Region | Break, cells: Cells) -> FunctionType:
        """The piece as plain Python, working on these variables."""
        code = self._code(piece)
        closure = tuple([cells[name] for name in code.co_freevars])
        return FunctionType(code, piece.source.namespace, closure=closure)

    def pieces(self) -> Iterator[Region | Break]:
        """The breaks and the uncut regions, in the order of the source."""
        stack: list[Region | Break] = [*filter(None, reversed([*self.bodies.values()]))]
        while stack:
            piece = stack.pop()
            stack += reversed(piece.blocks if isinstance(piece, Break) else piece.parts)
            if isinstance(piece, Break) or not piece.parts:
                yield piece


def _code_of(piece: Region | Break | Source) -> CodeType:
    if isinstance(piece, Source):
        return binding_code(piece)
    return plain_code(piece) if isinstance(piece, Region) else break_code(piece)


@dataclass(eq=False)
class Credit:
    """How many more times one call may try to run this region compiled. See `TRIES`."""

    region: Region
    left: int = TRIES


@dataclass(eq=False)
class SplitCall:
    """One call of the jitted function, with all the calls of helpers in it."""

    split: Split
    cause: Fallback | None = None  # The first that is worth a warning.
    compiled: dict[Region, None] = field(default_factory=dict)
    successes: int = 0
    depth: int = 0
    credits: dict[Region, Credit] = field(default_factory=dict)

    def credit(self, region: Region) -> Credit:
        return self.credits.get(region) or self.credits.setdefault(region, Credit(region))

    def enter(self, callee: Any) -> Any:
        """What to call in its place."""
        bound: Any = users_function(callee, self.split.home)
        body = bound and self.split.body_of(bound.func)
        if not body or self.credit(body).left <= 0 or self.depth >= MAX_DEPTH:
            return callee
        return partial(self._call, body, bound.func, *bound.args, **bound.keywords)

    def _call(self, body: Region, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        frame = _Frame(self, self.split.cells_for(body, function, args, kwargs))
        self.depth += 1
        try:
            jump = frame.run(self.credit(body))
        except NameError as error:
            _raise_if_unbound_local(error, body.source)
            raise
        finally:
            self.depth -= 1
        return jump[1] if jump else None

    def note(self, cause: Fallback | None) -> None:
        """Keep the first cause that is worth a warning. One about the device replaces it."""
        if cause and not cause._is_choice and (not self.cause or cause._why is Why.DEVICE):
            self.cause = cause


class _Frame:
    """One call of one function."""

    def __init__(self, call: SplitCall, cells: Cells) -> None:
        self.call, self.split, self.cells = call, call.split, cells
        self._functions: dict[Region | Break, FunctionType] = {}

    def run(self, credit: Credit) -> Jump:
        if credit.left <= 0 or not credit.region.computes:
            return self._in_python(credit.region)
        before = self.call.successes
        try:
            return self._region(credit.region)
        finally:
            credit.left = MORE_TRIES if self.call.successes > before else credit.left - 1

    def _region(self, region: Region) -> Jump:
        if not region.parts:
            if not {*np.geterr().values()} <= {"ignore", "warn"}:  # No kernel raises on a NaN.
                return self._in_python(region)
            outcome = self._compiled(region)
            if not isinstance(outcome, Fallback):
                return outcome
            if outcome._why in CURABLE:
                self.split.cut(region, outcome)
            if not region.parts:
                jump = self._in_python(region)
                if outcome._why is Why.ERROR:  # NumPy did not raise it, so it was our own.
                    self.split.cut(region, outcome)
                self.call.note(None if outcome._why is Why.DATA else outcome)
                return jump
        for part in region.parts:
            jump = (
                self._break(part) if isinstance(part, Break) else self.run(self.call.credit(part))
            )
            if jump:
                return jump
        return None

    def _compiled(self, region: Region) -> Jump | Fallback:
        outlined = self.split.outline(region)
        result, fallback, _ = outlined.jitted._attempt(outlined.arguments(self.cells), {})
        if fallback:
            if not isinstance(outlined.outcome, Compilation):
                outlined.outcome = fallback
            return fallback
        jump: Jump = result[0]
        outlined.store(self.cells, result[1:])
        outlined.outcome = outlined.jitted._last_compilation
        self.call.successes += 1
        self.call.compiled[region] = None
        return jump

    def _break(self, piece: Break) -> Jump:
        self.call.note(piece.cause)
        credits = map(self.call.credit, piece.blocks)
        return self._in_python(piece, self.run, self.call.enter, *credits)

    def _in_python(self, piece: Region | Break, *hooks: Any) -> Jump:
        if piece not in self._functions:
            self._functions[piece] = self.split.function_of(piece, self.cells)
        jump: Jump = self._functions[piece](*hooks)
        return jump


def _raise_if_unbound_local(error: NameError, source: Source) -> None:
    """To a piece, its variables are those of a closure, for which Python has another error."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_own = error.name in source.variables.difference(source.code.co_freevars)
    if is_own and last and last.tb_frame.f_code.co_qualname == source.code.co_qualname:
        text = (
            f"cannot access local variable '{error.name}' where it is not associated with a value"
        )
        raise UnboundLocalError(text).with_traceback(error.__traceback__) from None
