"""A kernel: the scheduled nests of one fusion group, their source, and how to launch it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from minifuser.codegen.source import Outline, Source, summary_of, write_source
from minifuser.ir import Node, Value
from minifuser.loops.buffers import scratch_layout
from minifuser.loops.naive import Names
from minifuser.loops.nest import Nest
from minifuser.loops.pseudocode import format_nest
from minifuser.parts import Replacements, replaced
from minifuser.schedules.variant import Variant

NAIVE = "The plainest loops that give the answer. One core does one element at a time."


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    group: Node
    nests: tuple[Nest, ...]  # One for each section.
    variants: tuple[Variant, ...]  # Which schedules they got, and why.
    overwrites: Mapping[Value, Value]  # From an output to the dead array whose memory it gets.
    _names: Names
    _replacements: Replacements

    def __repr__(self) -> str:
        return f"<Kernel for {', '.join(map(str, self.group.outputs))}>"

    @cached_property
    def steps(self) -> tuple[ScheduleStep, ...]:
        """From the naive nest to this kernel. Sections whose next steps are alike go together."""
        histories = [nest.history for nest in self.nests]
        steps = [ScheduleStep("naive", NAIVE, (), self._with([each[0] for each in histories]))]
        while ahead := [(each, s) for each in histories if each[1:] and (s := each[1].last_step)]:
            name, sentence, calls, _ = ahead[0][1]
            for history, step in ahead:
                if step.name == name:
                    del history[0]
            kernel = self._with([each[0] for each in histories])
            steps.append(ScheduleStep(name, sentence, calls, kernel))
        return tuple(steps)

    def _with(self, nests: list[Nest]) -> Kernel:
        return replace(self, nests=tuple(nests))

    # Its text.

    @cached_property
    def outline(self) -> Outline:
        arrays = tuple((name, value.type.dtype) for value, name in self._names.arrays.items())
        return Outline(arrays, tuple(nest.without_sizes for nest in self.nests))

    @cached_property
    def _source(self) -> Source:
        with replaced(self._replacements):
            return write_source(self.outline)

    @property
    def source(self) -> str:
        return self._source.text

    @property
    def entry_line(self) -> int:
        return self._source.entry_line

    @property
    def summary(self) -> str:
        """How the work is divided."""
        return summary_of(self.nests[0])

    @cached_property
    def line_values(self) -> tuple[str | None, ...]:
        """For each line of the source, the name of the graph's value that it is about, if any."""
        names = {ours: value.name for table in self._names for value, ours in table.items()}
        # A schedule may copy a value, as `exp_3` to `exp_3_early`.
        subjects = ("_".join((subject or "").split("_")[:-1]) for subject in self._source.subjects)
        pairs = zip(self._source.subjects, subjects, strict=True)
        return tuple(names.get(whole or "") or names.get(stem) for whole, stem in pairs)

    @cached_property
    def loops(self) -> str:
        """Its nests as pseudo-code."""
        legend = ", ".join(f"{name} is {value}" for value, name in self._names.arrays.items())
        texts = [format_nest(nest) for nest in self.nests]
        if len(texts) > 1:
            texts = [f"# Section {at + 1}\n{text}" for at, text in enumerate(texts)]
        return "\n".join([f"# {legend}", *texts])

    # Its launch.

    @property
    def elements(self) -> int:
        return sum(nest.elements for nest in self.nests)

    @cached_property
    def work_groups(self) -> int:
        return sum(nest.tasks for nest in self.nests)

    @property
    def group_size(self) -> int:
        return self.outline.workers

    @property
    def entry_points(self) -> tuple[str, ...]:
        """The functions to launch, in order. Only a split reduction has several."""
        return self._source.entry_points

    @cached_property
    def _scratch(self) -> tuple[dict[str, int], int]:
        nest = self.nests[0]  # A nest that reduces is its kernel's only one.
        return scratch_layout(nest) if nest.split_axis else ({}, 0)

    @property
    def scratch_bytes(self) -> int:
        """For what one launch leaves to the next."""
        return self._scratch[1]

    def layout_for(self, offsets: tuple[int, ...]) -> list[int]:
        """The table that source.py describes. Pointers need no offsets."""
        numbers = [{**nest.numbers, **self._scratch[0]} for nest in self.nests]
        return [
            *(offsets or [0] * len(self._names.arrays)),
            *accumulate(nest.tasks for nest in self.nests),
            *(numbers[nest][name] for nest, name in self._source.numbers),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class ScheduleStep:
    """A kernel as one step of its schedule left it. Nothing is lowered until it is asked for."""

    name: str
    sentence: str  # Why the step is taken.
    calls: tuple[str, ...]  # The transformations that take it.
    _kernel: Kernel

    @property
    def nests(self) -> tuple[Nest, ...]:
        return self._kernel.nests

    @property
    def loops(self) -> str:
        return self._kernel.loops

    @property
    def source(self) -> str:
        return self._kernel.source

    def __repr__(self) -> str:
        return f"<ScheduleStep {self.name}>"
