"""Print a nest's statements as OpenCL C. The printer decides nothing: lowering has done that.

const float16 load_0 = vload16(0, in_0 + i);
const float16 tanh_1 = tanh(load_0);
vstore16(tanh_1, 0, out_0 + i);
"""

from __future__ import annotations

from dataclasses import replace
from typing import assert_never

from minifuser.codegen import accesses, flat, hints, reductions
from minifuser.codegen.context import Context, Line, braced
from minifuser.codegen.expressions import expression
from minifuser.codegen.helpers import calls_in
from minifuser.codegen.indices import loop_lines, slot
from minifuser.codegen.template import TemplateEnv
from minifuser.loops import tree
from minifuser.loops.buffers import Buffer, Tile


def block_lines(context: Context, block: tree.Block) -> list[Line]:
    lines: list[Line] = []
    for statement in block:
        new = _lines(context, statement)
        # A loop may declare variables before its `for`. One that follows may use the same names.
        if isinstance(statement, tree.Loop) and _declares(statement) and statement is not block[-1]:
            new = braced("", new)
        lines += new
    return lines


def _declares(loop: tree.Loop) -> bool:
    axis = loop.axis
    has_stop = axis.outer is not None and axis.fixed_length is None
    return axis.role != "task" and (has_stop or not axis.is_sequential)


def _lines(context: Context, statement: tree.Statement) -> list[Line]:
    match statement:
        case tree.Loop(axis, _, body):
            inside = block_lines(context, body)
            if axis in (short := context.short_axes):
                return flat.each_vector(context, inside) if axis == short[-1] else inside
            return loop_lines(context, statement, inside)
        case tree.Let(operation):
            type, value = context.type(operation.dtype), _value(context, statement)
            return [Line(f"const {type} {operation.name} = {value};", operation.name)]
        case tree.Store(access):
            return [Line(text, access.value) for text in accesses.store_lines(context, access)]
        case tree.Declare(_, reduction):
            texts = reductions.declaration(context, statement)
            return [Line(text, reduction.name if reduction else None) for text in texts]
        case tree.Save(buffer, source):
            value = slot(context, source) if isinstance(source, Buffer) else source.name
            return [Line(f"{slot(context, buffer)} = {value};", source.name)]
        case tree.Accumulate(reduction):
            return [Line(reductions.accumulation(context, statement), reduction.name)]
        case tree.Combine(reduction):
            return [
                Line(text, reduction.name) for text in reductions.combination(context, statement)
            ]
        case tree.Within(nest, body):
            return braced("", block_lines(replace(context, nest=nest), body))
        case tree.Put() | tree.PutTransposed():
            return [accesses.put_line(context, statement)]
        case tree.Need(test):
            if test is None:
                return [Line("bool is_needed = false;")]
            found = context.call("any_true", context.type(test.dtype), test.name)
            return [Line(f"is_needed |= {found};")]
        case tree.When(is_needed, body):
            return braced(f"if ({'!' * (not is_needed)}is_needed)", block_lines(context, body))
        case tree.Spread(load):
            return flat.spread_lines(context, load)
        case tree.Barrier():  # In place, one worker overwrites what another has copied to a tile.
            fence = " | CLK_GLOBAL_MEM_FENCE" * context.nest.is_in_place
            return [Line(f"barrier(CLK_LOCAL_MEM_FENCE{fence});")]
        case tree.OnlyFirst(axes, body):
            tests = (f"{'worker' if axis.role == 'worker' else axis.name} == 0" for axis in axes)
            return braced(f"if ({' && '.join(tests)})", block_lines(context, body))
        case tree.Fetch():
            return hints.prefetch_lines(context, statement)
        case tree.Streaming(body):
            return hints.streaming_lines(context, block_lines(context, body))
        case tree.CheckStream():
            return hints.check_lines(context, statement)
        case tree.Comment(text):
            return [Line(""), Line(f"// {text}")]
        case tree.Verbatim(text):
            context.functions |= dict.fromkeys(calls_in(text.replace("$", ""), TemplateEnv()))
            return [*map(Line, text.splitlines())]
    assert_never(statement)


def _value(context: Context, let: tree.Let) -> str:
    if isinstance(let.source, Buffer):
        return slot(context, let.source)
    if isinstance(let.source, Tile):
        return accesses.from_tile(context, let.source)
    if load := context.nest.load_of.get(let.operation.name):
        return accesses.loaded(context, load, let.source)
    if let.operation.table:
        return accesses.gathered(context, let.operation)
    return expression(context, let.operation)
