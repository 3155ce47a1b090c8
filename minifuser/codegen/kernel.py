"""Put a kernel together: its parameters, its sections and the helpers that they call."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from minifuser.codegen.cpu import schedule_cpu
from minifuser.codegen.gpu import schedule_gpu
from minifuser.codegen.helpers import helpers_for
from minifuser.codegen.in_place import InPlace
from minifuser.codegen.loops import loop_nest
from minifuser.codegen.schedule import Scheduled
from minifuser.codegen.sections import split_into_sections
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.statements import Symbols
from minifuser.codegen.template import CodeTemplate
from minifuser.ir import Graph, Node, Value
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
    layout: tuple[int, ...]  # It starts with an offset for each pointer, set at the launch.
    work_groups: int
    group_size: int
    donors: Mapping[Value, Value]  # The outputs that must be given a dying temporary's memory.
    _symbols: Symbols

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
    symbols = Symbols.of(graph)
    arrays = [name for v, name in symbols.parameters.items() if v.type.rank or v in graph.producers]
    offsets = [f"{array} += {symbols.entry(0)};" for array in arrays]

    sections = [
        schedule_cpu(symbols, section, loop_nest(section))
        if target.schedule == "cpu"
        else schedule_gpu(symbols, section, loop_nest(section), target.max_work_group_size)
        for section in split_into_sections(graph, leave_out=in_place.needless)
    ]
    code = _dispatch(symbols, sections)
    group_size = sections[0].group_size
    attributes = f"reqd_work_group_size({group_size}, 1, 1)"
    if target.schedule == "cpu":
        attributes += ", vec_type_hint(float16)"  # It is vectorised already.
    parameters = _parameters(graph, symbols)
    uses_double = "double" in "".join([*parameters, code])
    source = _KERNEL.format(
        extensions=["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * uses_double,
        helpers="\n\n".join(helpers_for(code)),
        attributes=f"__attribute__(({attributes}))",
        name=ENTRY_POINT,
        parameters=parameters,
        preamble=[*sections[0].local_memory, *offsets],
        sections=code,
    )
    return Kernel(
        group,
        _tidied(source),
        summary=sections[0].summary,
        layout=tuple(symbols.table),
        work_groups=sum(section.tasks for section in sections),
        group_size=group_size,
        donors=in_place.donors,
        _symbols=symbols,
    )


def _parameters(graph: Graph, symbols: Symbols) -> list[str]:
    """A single number comes by value, and needs no buffer."""
    lines = []
    for value, name in symbols.parameters.items():
        element = memory_type(value.type.dtype)
        if value in graph.producers:
            lines.append(f"__global {element} *{name},")
        else:
            lines.append(
                f"__global const {element} *{name}," if value.type.rank else f"{element} {name},"
            )
    return lines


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


def _tidied(source: str) -> str:
    """A hole that was left empty leaves a blank line."""
    source = re.sub(r"[ ]+\n", "\n", source)
    return re.sub(r"\n{3,}", "\n\n", source).replace("{\n\n", "{\n")
