"""What the printer keeps while it writes one nest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from minifuser.codegen.spelling import memory_type, scalar_type, vector_type
from minifuser.ir.types import DType
from minifuser.loops.axes import LANES, Axis, Number
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access


class Line(NamedTuple):
    text: str
    value: str | None = None  # The one that it is about, which links it to a node of the graph.


def braced(head: str, body: Iterable[Line]) -> list[Line]:
    inner = (Line(f"    {line.text}".rstrip(), line.value) for line in body)
    return [Line(f"{head} {{".lstrip()), *inner, Line("}")]


@dataclass
class Context:
    """It notes all that the lines use, so that the kernel can declare just those things."""

    nest: Nest
    numbers: dict[str, None] = field(default_factory=dict)  # In the order of their first use.
    functions: dict[str, None] = field(default_factory=dict)
    local_arrays: dict[tuple[str, str], int] = field(default_factory=dict)  # By type and name.

    @property
    def lanes(self) -> int:
        """In a nest with lanes every value is a vector, even one that is the same in them all."""
        return LANES if self.nest.bound_to("lanes") else 1

    @property
    def short_axes(self) -> tuple[Axis, ...]:
        """Those along a short row, if the lanes span several rows. See flat.py."""
        return self.nest.bound_to("lanes")[1:]

    @property
    def streamed(self) -> tuple[Access, ...]:
        """The stores that go past the cache on this device. See hints.py."""
        return self.nest.streamed if self.nest.target.has_cache_hints else ()

    def number(self, number: Number) -> str:
        if isinstance(number, str):
            self.numbers[number] = None
        return str(number)

    def call(self, helper: str, type: str, *arguments: object) -> str:
        self.functions[f"{helper}_{type}"] = None
        return f"{helper}_{type}({', '.join(map(str, arguments))})"

    def type(self, dtype: DType) -> str:
        return vector_type(scalar_type(dtype), self.lanes)

    def element_type(self, access: Access) -> str:
        """That of one element in memory."""
        return memory_type(self.nest.by_name[access.value].dtype)

    def stored_type(self, access: Access) -> str:
        return vector_type(self.element_type(access), self.lanes)
