"""What a schedule gives back: the code of one section, and how to launch it."""

from __future__ import annotations

from dataclasses import dataclass

# OpenCL's widest vector. It is the same on every CPU, so sums come out the same too.
LANES = 16


@dataclass(frozen=True)
class Variant:
    """Which schedule a section got. The reason may name sizes, so it stays out of the source."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


@dataclass(frozen=True)
class Scheduled:
    summary: str  # How the work is divided, in a sentence that heads the code.
    lines: list[str]  # They may use `task`, the number of this work group within the section.
    tasks: int  # How many work groups it needs.
    group_size: int = 1
    local_memory: tuple[str, ...] = ()  # Declarations that OpenCL wants at the top of the kernel.
    phases: int = 1  # How many times it is launched, with `phase` counting from 0.


def ceiling_divide(count: int, size: int) -> int:
    return -(-count // size)
