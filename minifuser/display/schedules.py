"""A kernel's schedule as a slide show: each step, with the lines that it changed marked.

      for i in range(4096):
    -     for r in range(1024):
    +     for r1 in range(0, 1024, 16):
    +         for r in lanes(r1, r1 + 16):
                  out_0[i, r] = exp(in_0[i, r])

The last line is only indented further, which does not count as a change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from minifuser.codegen.kernel import Kernel, ScheduleStep
from minifuser.display.words import one_line
from minifuser.ir.origin import printable

SCHEDULE = "schedule"  # What the explorer calls these steps together. It comes after the kernels.
MARKS_NOTE = "A line that a step adds is marked +, and one that it removes is marked -."
FOLD_ABOVE = 36  # Lines. Longer loops do not fit a screen, and their changes would be out of sight.


class MarkedLine(NamedTuple):
    mark: Literal["+", "-", " "]
    text: str

    def __str__(self) -> str:
        return f"{self.mark} {self.text}".rstrip()


@dataclass(frozen=True, eq=False)
class Slide:
    """One step, beside the one before it. Like the step, it lowers nothing until it is asked."""

    number: int
    step: ScheduleStep
    before: ScheduleStep  # For the naive step, itself.

    @property
    def name(self) -> str:
        return one_line(self.step.name)

    @property
    def sentence(self) -> str:
        return one_line(self.step.sentence)

    @cached_property
    def loops(self) -> list[MarkedLine]:
        return marked_lines(self.before.loops.splitlines(), self.step.loops.splitlines())

    @property
    def folded_loops(self) -> list[MarkedLine]:
        return folded(self.loops) if len(self.loops) > FOLD_ABOVE else self.loops

    @cached_property
    def opencl(self) -> list[MarkedLine]:
        """The kernel's own function. A step rewrites much of it, so removed lines are left out."""
        before, after = (
            step.source.splitlines()[step._kernel.entry_line :] for step in (self.before, self.step)
        )
        return [line for line in marked_lines(before, after) if line.mark != "-"]

    @property
    def remark(self) -> str:
        """For a step whose loops have no mark, which would leave a reader searching."""
        is_unmarked = self.number and all(line.mark == " " for line in self.loops)
        return "No line of the loops changes." if is_unmarked else ""


def slides_of(kernel: Kernel) -> list[Slide]:
    steps = kernel.steps
    return [Slide(at, step, steps[max(at - 1, 0)]) for at, step in enumerate(steps)]


def marked_lines(before: Sequence[str], after: Sequence[str]) -> list[MarkedLine]:
    """All the lines of `after`, and those of `before` that are gone, each where it was."""
    old, new = ([line.strip() for line in lines] for lines in (before, after))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    marked = []
    for kind, old_start, old_stop, start, stop in matcher.get_opcodes():
        if kind != "equal":
            # What is removed lines up with what takes its place, however deep that now is.
            # If nothing does, it moves as the line before it has.
            back = int(kind == "delete" and 0 < start < len(after))
            was, now = before[old_start - back :][:1], after[start - back :][:1]
            shift = sum(map(_depth, now)) - sum(map(_depth, was))
            removed = before[old_start:old_stop]
            marked += [MarkedLine("-", " " * (_depth(x) + shift) + x.lstrip()) for x in removed]
        marked += [MarkedLine(" " if kind == "equal" else "+", line) for line in after[start:stop]]
    return [line._replace(text=printable(line.text)) for line in marked]


def folded(lines: Sequence[MarkedLine]) -> list[MarkedLine]:
    """Keep the changes, their neighbours, the loops around them, and the comments."""
    changed = [at for at, line in enumerate(lines) if line.mark != " "]
    kept = {at for at, line in enumerate(lines) if line.text.lstrip().startswith("#")}
    for at in changed:
        kept |= {at - 1, at, at + 1, *_loops_around(lines, at)}
    shown: list[MarkedLine] = []
    for is_kept, places in groupby(range(len(lines)), kept.__contains__):
        run = [lines[at] for at in places]
        if is_kept or len(run) < 3 or not changed:
            shown += run
        else:
            margin = " " * _depth(run[0].text)
            shown.append(MarkedLine(" ", f"{margin}...  # {len(run)} lines as before"))
    return shown


def _loops_around(lines: Sequence[MarkedLine], at: int) -> Iterator[int]:
    depth = _depth(lines[at].text)
    for above in range(at - 1, -1, -1):
        if lines[above].mark != "-" and _depth(lines[above].text) < depth:
            depth = _depth(lines[above].text)
            yield above


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
