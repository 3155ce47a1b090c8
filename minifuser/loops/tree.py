"""The statements that lowering makes of a nest.

They have three readers: codegen/ prints them as OpenCL, pseudocode.py prints them for people, and
interpreter.py runs them. A statement names the value that it is about, which links it to the graph.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from minifuser.loops.axes import Axis
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Operation


@dataclass(frozen=True)
class Loop:
    """The steps of an axis, whoever runs them."""

    axis: Axis
    alike: tuple[Axis, ...]  # All the axes with its role. Together they number the tasks, say.
    body: Block


@dataclass(frozen=True)
class Let:
    """Compute or load a value, or else read it from where it was put earlier."""

    operation: Operation
    source: Buffer | Tile | Spread | None = None


@dataclass(frozen=True)
class Store:
    access: Access


@dataclass(frozen=True)
class Declare:
    """Make a buffer. That of a reduction starts from its identity, such as 0 for a sum."""

    buffer: Buffer
    reduction: Operation | None = None


@dataclass(frozen=True)
class Save:
    """Put a value, or another buffer's slot, in a buffer."""

    buffer: Buffer
    source: Operation | Buffer


@dataclass(frozen=True)
class Accumulate:
    """Add a term to a sum, or the like. With `lost`, use Kahan's compensated summation."""

    reduction: Operation
    total: Buffer
    term: tuple[Operation | Buffer, ...]  # That of a product has two factors.
    lost: Buffer | None = None


@dataclass(frozen=True)
class Combine:
    """A horizontal reduction: all the lanes, or all the workers, end with the result of all."""

    reduction: Operation
    total: Buffer
    axis: Axis


@dataclass(frozen=True)
class Within:
    """Statements that have loops and lanes of their own, and whose variables end with them."""

    nest: Nest
    body: Block


@dataclass(frozen=True)
class Put:
    """Put an element of a tile's value, or a vector, in the tile."""

    tile: Tile


@dataclass(frozen=True)
class PutTransposed:
    """Put 16 vectors in a tile, with each one's lanes `step` apart."""

    corner: Tile  # Its ranges are the axes that give the square's first element.
    square: Buffer
    step: int


@dataclass(frozen=True)
class Need:
    """Note that this block is needed, if the test is true in any lane. None starts the note."""

    test: Operation | None


@dataclass(frozen=True)
class When:
    is_needed: bool
    body: Block


@dataclass(frozen=True)
class Spread:
    """Lay out 16 short rows of an operand as the output's lie. See codegen/flat.py."""

    load: Access


@dataclass(frozen=True)
class Barrier:
    """Wait until all the task's workers have come this far."""


@dataclass(frozen=True)
class OnlyFirst:
    """All the steps of these axes have the same result, so only the first of them runs this."""

    axes: tuple[Axis, ...]
    body: Block


@dataclass(frozen=True)
class Fetch:
    """A prefetch."""

    access: Access
    dimension: str
    distance: int
    level: int


@dataclass(frozen=True)
class Streaming:
    """Inside this, the nest's streamed stores go past the cache. See codegen/hints.py."""

    body: Block


@dataclass(frozen=True)
class CheckStream:
    """Decide whether to stream the next row, whose start these dimensions give."""

    store: Access
    dimensions: frozenset[str]


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Verbatim:
    text: str


Statement = (
    (Loop | Let | Store | Declare | Save | Accumulate | Combine | Barrier | OnlyFirst | Spread)
    | (Within | Put | PutTransposed | Need | When)
    | (Fetch | Streaming | CheckStream | Comment | Verbatim)
)
Block = tuple[Statement, ...]


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, with those inside it."""
    for statement in block:
        yield statement
        yield from walk(getattr(statement, "body", ()))
