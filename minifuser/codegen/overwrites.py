"""What a kernel is told about writing over its inputs. memory/in_place.py decides it."""

from __future__ import annotations

from dataclasses import dataclass, field

from minifuser.ir import Value
from minifuser.loops.sections import Store


@dataclass(frozen=True)
class InPlace:
    donors: dict[Value, Value] = field(default_factory=dict)  # For an output, what it overwrites.
    needless: set[Store] = field(default_factory=set)
