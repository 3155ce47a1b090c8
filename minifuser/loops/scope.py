"""What lowering knows at one place in the loops, and what it has still to compute there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from minifuser.ir.dataflow import backward_slice
from minifuser.loops.axes import Axis
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Operation, Pass
from minifuser.loops.tree import Block, Spread


@dataclass(frozen=True)
class Scope:
    """What the statements at some place can use."""

    axes: frozenset[str] = frozenset()  # Those that it is inside.
    known: frozenset[str] = frozenset()  # The values that have a variable.
    held: Mapping[str, Buffer | Tile | Spread] = field(default_factory=dict)  # These can be read.

    def holding(self, more: Mapping[str, Buffer | Tile | Spread]) -> Scope:
        return replace(self, held={**self.held, **more})

    def inside(self, axes: Sequence[Axis]) -> list[Axis]:
        """Those of the axes whose loops are not open yet."""
        return [axis for axis in axes if axis.name not in self.axes]

    def with_results(self, totals: Mapping[Operation, Buffer]) -> Scope:
        """An accumulator that has its reduction's own name is that value's variable."""
        named = {each.name for each, total in totals.items() if total.name == each.name}
        held = {each.name: total for each, total in totals.items() if each.name not in named}
        return replace(self.holding(held), known=self.known | named)


# The type of `lowering.loops`, for the files that lowering calls and that need loops themselves.
Loops = Callable[[Nest, Sequence[Axis], Scope, Pass, Callable[[Scope], Block]], Block]


def needed(nest: Nest, scope: Scope, work: Pass) -> list[Operation]:
    """What is still to compute. A value that can be read needs no operands."""
    operations = [
        each._replace(inputs=()) if each.name in scope.held or each.reduces_row else each
        for each in nest.operations
        if each.name not in scope.known
    ]
    return [nest.by_name[each.name] for each in backward_slice(operations, work.wanted)]
