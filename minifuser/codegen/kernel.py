"""Put a kernel together: its parameters, its sections and the helpers that they call."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate

from minifuser.codegen.given_kernels import given_kernel
from minifuser.codegen.helpers import helpers_for
from minifuser.codegen.overwrites import InPlace
from minifuser.codegen.schedule import Scheduled, Variant
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.statements import Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.codegen.tuned.choice import schedule_section
from minifuser.ir import Graph, Node, Value
from minifuser.loops.sections import split_into_sections
from minifuser.passes.options import Target

ENTRY_POINT = "fused"

_KERNEL = CodeTemplate("""\
// NumPy rounds after a * b and again after + c, so the compiler must not make them one step.
#pragma OPENCL FP_CONTRACT OFF
$extensions

$helpers

__kernel $attributes
void $name(
    $parameters
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    $preamble

    $sections
}
""")

_ONLY_SECTION = CodeTemplate("""\
// $summary
const long task = get_group_id(0);
$lines""")

_ONE_OF_SEVERAL = CodeTemplate("""\
// Section $number. $summary
if (get_group_id(0) >= $first && get_group_id(0) < $stop) {
    const long task = get_group_id(0) - $first;
    $lines
}""")


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """The source for one fusion group, and the numbers to launch it with for this call's shapes."""

    group: Node
    source: str
    summary: str  # How the work is divided.
    variants: tuple[Variant, ...]  # Why it is divided so. Sections may differ.
    layout: tuple[int, ...]  # The table of sizes and strides, as `layout_for` completes it.
    elements: int  # How many it loops over.
    work_groups: int
    group_size: int
    phases: int  # How many launches it takes. If several, they share scratch memory.
    donors: Mapping[Value, Value]  # The outputs that must be given a dying array's memory.
    _symbols: Symbols

    @property
    def scratch_bytes(self) -> int:
        return self._symbols.scratch_bytes

    def layout_for(self, offsets: tuple[int, ...], phase: int) -> list[int]:
        """The arrays' offsets come first in the table, and any phase last."""
        table = [*offsets, *self.layout[len(offsets) :]]
        return [*table[:-1], phase] if self.phases > 1 else table

    @cached_property
    def line_values(self) -> tuple[str | None, ...]:
        """For each line of the source, the name of the graph's value that it is about, if any."""
        names = {name: value.name for value, name in self._symbols.variables.items()}
        names |= {name: value.name for value, name in self._symbols.parameters.items()}

        def subject(line: str) -> str | None:
            words = [] if "layout[" in line else re.findall(r"\b[a-z]\w*?_\d+", line)
            return next((names[word] for word in words if word in names), None)

        return tuple(map(subject, self.source.splitlines()))

    @cached_property
    def entry_line(self) -> int:
        """The index of the line where the helpers end and the kernel itself starts."""
        return self.source[: self.source.index("__kernel")].count("\n")

    def __repr__(self) -> str:
        return f"<Kernel for {', '.join(map(str, self.group.outputs))}>"


def generate_kernel(group: Node, target: Target, in_place: InPlace) -> Kernel:
    graph = group.subgraph
    symbols = Symbols.of(graph, target)
    offsets = [f"{array} += {symbols.entry(0)};" for array in symbols.parameters.values()]

    sections: list[Scheduled] = []
    variants: dict[str, Variant] = {}
    if given := given_kernel(graph):
        in_place = InPlace()  # Nobody knows in what order it loads and stores.
    unscheduled = split_into_sections(graph, in_place.needless, pieces_apart=target.is_general)
    share = replace(target, local_memory_bytes=target.local_memory_bytes // len(unscheduled))
    for section in unscheduled:
        scheduled, variant = given or schedule_section(
            symbols, section, share, bool(in_place.donors)
        )
        sections.append(replace(scheduled, lines=symbols.end_section() + scheduled.lines))
        variants.setdefault(variant.name, variant)
    code = _dispatch(symbols, sections)
    if sections[0].phases > 1:
        offsets.append(f"const long phase = {symbols.entry(0)};")
    group_size = sections[0].group_size
    attributes = f"reqd_work_group_size({group_size}, 1, 1)"
    if target.schedule == "cpu":
        attributes += ", vec_type_hint(float16)"  # It is vectorised already.
    parameters = _parameters(graph, symbols)
    uses_double = "double" in "".join([*parameters, code])
    source = _KERNEL.format(
        extensions=["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * uses_double,
        helpers="\n\n".join(helpers_for(code, target.is_tuned)),
        attributes=f"__attribute__(({attributes}))",
        name=ENTRY_POINT,
        parameters=parameters,
        preamble=[
            *dict.fromkeys(line for each in sections for line in each.local_memory),
            *offsets,
        ],
        sections=code,
    )
    return Kernel(
        group,
        _tidied(source),
        summary=sections[0].summary,
        variants=tuple(variants.values()),
        layout=tuple(symbols.table),
        elements=sum(math.prod(section.shape) for section in unscheduled),
        work_groups=sum(section.tasks for section in sections),
        group_size=group_size,
        phases=sections[0].phases,
        donors=in_place.donors,
        _symbols=symbols,
    )


def _parameters(graph: Graph, symbols: Symbols) -> list[str]:
    """Even a single number comes by pointer, because another kernel may have left it on a GPU."""
    lines = []
    for value, name in symbols.parameters.items():
        access = "__global" if value in graph.producers else "__global const"
        lines.append(f"{access} {memory_type(value.type.dtype)} *{name},")
    return lines + ["__global uchar *scratch,"] * bool(symbols.scratch_bytes)


def _dispatch(symbols: Symbols, sections: list[Scheduled]) -> str:
    """The work groups are numbered through all the sections, one section after another."""
    if len(sections) == 1:
        return _ONLY_SECTION.format(summary=sections[0].summary, lines=sections[0].lines)
    bounds = ["0", *map(symbols.entry, accumulate(section.tasks for section in sections))]
    return "\n\n".join(
        _ONE_OF_SEVERAL.format(
            number=str(number + 1),
            summary=section.summary,
            first=bounds[number],
            stop=bounds[number + 1],
            lines=section.lines,
        )
        for number, section in enumerate(sections)
    )


@lru_cache(maxsize=128)
def _tidied(source: str) -> str:
    """A hole that was left empty leaves a blank line."""
    source = re.sub(r"[ ]+\n", "\n", source)
    return re.sub(r"\n{3,}", "\n\n", source).replace("{\n\n", "{\n")
