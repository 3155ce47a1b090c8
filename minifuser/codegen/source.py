"""Put a kernel's source together: its helpers, its parameters, and the lines of each nest.

Sizes and strides arrive in one table, `layout`. It holds each array's offset, then where each
nest's tasks end, and then the numbers that the nests use.

A split reduction has a `__kernel` function for each of its launches.
"""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from minifuser.codegen.context import Context, Line, braced
from minifuser.codegen.helpers import definitions
from minifuser.codegen.printer import block_lines
from minifuser.codegen.spelling import memory_type
from minifuser.codegen.template import CodeTemplate
from minifuser.ir.types import DType
from minifuser.loops.accumulators import ended_together
from minifuser.loops.axes import LANES
from minifuser.loops.buffers import partial_results
from minifuser.loops.lowering import lower
from minifuser.loops.nest import Nest
from minifuser.parts import cached_unless_replaced

_PRAGMAS = """\
// NumPy rounds after a * b and again after + c, so the compiler must not make them one step.
#pragma OPENCL FP_CONTRACT OFF"""
_FLOAT64 = "\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable"

_SIGNATURE = CodeTemplate("""\
__kernel __attribute__((reqd_work_group_size($workers, 1, 1)${,attributes}))
void $name(
    $parameters
    __global const long *layout)  // Offsets, sizes and strides, in elements.""")


class Outline(NamedTuple):
    """All that a kernel's source depends on. Calls with other sizes have an equal outline."""

    arrays: tuple[tuple[str, DType], ...]
    nests: tuple[Nest, ...]  # Without their sizes.

    @property
    def workers(self) -> int:
        return max(nest.workers for nest in self.nests)


class Source(NamedTuple):
    text: str
    entry_line: int  # The index of the line where the helpers end and the kernel itself starts.
    subjects: tuple[str | None, ...]  # For each line, the value or the array that it is about.
    numbers: tuple[tuple[int, str], ...]  # The last entries of the table: which nest's, and which.
    entry_points: tuple[str, ...]  # The function for each launch.


@cached_unless_replaced
def write_source(outline: Outline) -> Source:
    launches = outline.nests[0].launches
    names = tuple(f"fused_{at}" for at in range(launches)) if launches > 1 else ("fused",)
    numbers: dict[tuple[int, str], int] = {}
    functions: list[str] = []
    lines: list[Line] = []
    for launch, name in enumerate(names):
        contexts = [Context(nest) for nest in outline.nests]
        sections = [_section(context, launch, outline) for context in contexts]
        body = [*_local_arrays(contexts), *_with_numbers(outline, contexts, sections, numbers)]
        lines += [*_signature(outline, name), *braced("", body), Line("")]
        functions += (function for context in contexts for function in context.functions)

    helpers = definitions(functions, outline.nests[0].target.has_own_functions)
    head = "\n\n".join([_PRAGMAS + _FLOAT64 * _uses_float64(outline), *helpers, ""])
    entry_line = head.count("\n")
    subjects = (*[None] * entry_line, *(line.value for line in lines[:-1]))
    text = head + "\n".join(line.text for line in lines)
    return Source(text, entry_line, subjects, tuple(numbers), names)


def _signature(outline: Outline, name: str) -> list[Line]:
    parameters = [
        # Even a single number comes by pointer, because another kernel may have left it on a GPU.
        f"__global {'const ' * array.startswith('in_')}{memory_type(dtype)} *{array},"
        for array, dtype in outline.arrays
    ]
    is_vectorised = any(nest.bound_to("lanes") for nest in outline.nests)
    text = _SIGNATURE.format(
        workers=str(outline.workers),
        attributes=["vec_type_hint(float16)"] * is_vectorised,  # So the driver need not try.
        name=name,
        parameters=parameters + ["__global uchar *scratch,"] * (outline.nests[0].launches > 1),
    )
    subjects = [None, None, *(array for array, _ in outline.arrays)]
    return [Line(*pair) for pair in zip_longest(text.splitlines(), subjects)]


def _section(context: Context, launch: int, outline: Outline) -> list[Line]:
    nest, lines = context.nest, []
    for buffer in (partial_results(nest, each) for each in nest.reductions if nest.split_axis):
        pointer, offset = f"__global {context.type(buffer.dtype)} *", f"{buffer.name}_offset"
        lines.append(
            Line(f"{pointer}{buffer.name} = ({pointer})(scratch + {context.number(offset)});")
        )
    block = lower(nest, launch)
    lines += block_lines(context, ended_together(nest, block) if outline.nests[1:] else block)
    # The work group is as large as the section with the most workers needs.
    return braced("if (worker == 0)", lines) if nest.workers == 1 < outline.workers else lines


def _local_arrays(contexts: list[Context]) -> list[Line]:
    """OpenCL wants them at the top. A task runs one section, so the sections can share them."""
    lengths: dict[tuple[str, str], int] = {}
    for context in contexts:
        lengths |= {key: max(n, lengths.get(key, 0)) for key, n in context.local_arrays.items()}
    aligned = "__attribute__((aligned(64)))"  # So that no vector lies across two cache lines.
    return [
        Line(f"__local {type} {name}[{length}] {aligned};")
        for (type, name), length in lengths.items()
    ]


def _with_numbers(
    outline: Outline,
    contexts: list[Context],
    sections: list[list[Line]],
    table: dict[tuple[int, str], int],
) -> list[Line]:
    """Each section, after the numbers that it uses, which are added to the table."""
    arrays = len(outline.arrays)
    bounds = ["0", *(f"layout[{arrays + at}]" for at in range(len(sections)))]

    def entry(section: int, name: str) -> str:
        return f"layout[{table.setdefault((section, name), arrays + len(sections) + len(table))}]"

    lines = [Line(f"{name} += layout[{at}];") for at, (name, _) in enumerate(outline.arrays)]
    if any(nest.bound_to("worker") for nest in outline.nests):
        lines.append(Line("const int worker = get_local_id(0);"))
    for at, (context, section) in enumerate(zip(contexts, sections, strict=True)):
        task = f"get_group_id(0) - {bounds[at]}" if at else "get_group_id(0)"
        numbers = [Line(f"const long {name} = {entry(at, name)};") for name in context.numbers]
        section = [Line(f"const long task = {task};"), *numbers, *section]
        heading = summary_of(context.nest)
        if len(sections) > 1:
            test = f"get_group_id(0) >= {bounds[at]} && get_group_id(0) < {bounds[at + 1]}"
            heading, section = f"Section {at + 1}. {heading}", braced(f"if ({test})", section)
        lines += [Line(""), Line(f"// {heading}"), *section]
    return lines


def summary_of(nest: Nest) -> str:
    """How the work is divided, in a sentence that names no size."""
    verb, unit = ("reduces", "row") if nest.passes else ("computes", "element")
    if all(axis.role in ("task", "worker") for axis in nest.axes if axis.is_kept):
        share = f"one {unit}"
    elif nest.bound_to("task") or nest.workers > 1:
        share = f"a block of {unit}s"
    else:
        share = f"all the {unit}s"
    text = f"Each work item {verb} {'a part of ' * bool(nest.split_axis)}{share}"
    if any(not axis.is_kept for axis in nest.bound_to("worker")):
        text += f", with the other {nest.workers - 1} of its group"
    if lanes := nest.bound_to("lanes"):
        if not nest.passes:
            text += f", {LANES} at a time"
        else:
            text += ", one in each lane" if lanes[0].is_kept else f", {LANES} elements at a time"
    return text + (f". It takes {nest.launches} launches." if nest.split_axis else ".")


def _uses_float64(outline: Outline) -> bool:
    dtypes = {each.dtype for nest in outline.nests for each in nest.operations}
    is_given = any("double" in (nest.verbatim or "") for nest in outline.nests)
    return is_given or np.dtype(np.float64) in dtypes.union(dtype for _, dtype in outline.arrays)
