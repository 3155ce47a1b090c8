"""A nest as a few lines that read like Python.

    for i1 in tasks(0, 8192, 4096):
        for i2 in range(i1, i1 + 4096, 16):
            for i in lanes(i2, i2 + 16):
                out_0[i] = tanh(in_0[i] * 2.0)

They come from the same statements as the OpenCL, so each value stands where it is really computed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from minifuser.ir.printer import format_number
from minifuser.ir.symbol import CONSTANT
from minifuser.loops import tree
from minifuser.loops.axes import Axis
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.lowering import lower
from minifuser.loops.nest import Nest
from minifuser.loops.operations import Access, Operation
from minifuser.ops.table import lookup

LONGEST_EXPRESSION = 44  # A longer one gets a line of its own.
MOST_LINES_IN_A_ROW = 9  # Of a longer body, only the ends are shown.

_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "pow": "**",
    "less": "<",
    "greater": ">",
}
_RANGES = {"serial": "range", "task": "tasks", "worker": "workers"}


class _Text(NamedTuple):
    text: str
    needs_brackets: bool = False


def format_nest(nest: Nest) -> str:
    texts = ["\n".join(_block(nest, lower(nest, launch), {})) for launch in range(nest.launches)]
    if nest.split_axis:
        texts = [f"# Launch {launch}\n{text}" for launch, text in enumerate(texts)]
    return "\n".join(texts)


def _block(nest: Nest, block: tree.Block, inlined: dict[str, _Text]) -> Iterator[str]:
    """A constant, an element, or a short value that is read once, is written where it is read."""
    inlined = dict(inlined)
    run: list[str] = []
    reads = Counter(name for statement in block for name in _reads(statement))
    bodies = (each for statement in block for each in tree.walk(getattr(statement, "body", ())))
    hoisted = {name for statement in bodies for name in _reads(statement)}
    for statement in block:
        if not isinstance(statement, tree.Let):
            yield from (*_shortened(run), *_statement(nest, statement, inlined))
            run = []
            continue
        name, text = statement.operation.name, _expression(nest, statement, inlined)
        is_element = name in nest.load_of or statement.source is not None
        is_short = is_element or (reads[name] == 1 and len(text.text) <= LONGEST_EXPRESSION)
        if statement.operation.kind == CONSTANT or (is_short and name not in hoisted):
            inlined[name] = text
        else:
            inlined.pop(name, None)
            run.append(f"{name} = {text.text}")
    yield from _shortened(run)


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= MOST_LINES_IN_A_ROW:
        return lines
    return [*lines[:4], f"# ... and {len(lines) - 6:,} more lines", *lines[-2:]]


def _reads(statement: tree.Statement) -> tuple[str, ...]:
    match statement:
        case tree.Let(operation, None):
            return operation.inputs[:1] if operation.table else operation.inputs
        case tree.Store(access):
            return (access.value,)
        case tree.Save(_, Operation(name)) | tree.Need(Operation(name)):
            return (name,)
        case tree.Put(tile):
            return (tile.value.name,)
        case tree.Accumulate(_, _, term):
            return tuple(each.name for each in term if isinstance(each, Operation))
    return ()


def _expression(nest: Nest, let: tree.Let, inlined: dict[str, _Text]) -> _Text:
    operation, load = let.operation, nest.load_of.get(let.operation.name)
    if isinstance(let.source, Buffer | Tile):
        return _Text(_place(let.source))
    if load:
        name = f"{load.name}_spread" if let.source else load.array or "position"
        return _Text(_element(nest, load._replace(name=name)))
    if operation.kind == CONSTANT:
        return _Text(format_number(operation.value))
    operands = [inlined.get(name, _Text(name)) for name in operation.inputs]
    if operation.table:  # The index that is looked up comes first, and then the other axes.
        others = nest.load_of[operation.inputs[1]].dimensions
        return _Text(f"{operation.table}[{', '.join((operands[0].text, *others))}]")
    if symbol := _OPERATORS.get(operation.kind):
        texts = (f"({each.text})" if each.needs_brackets else each.text for each in operands)
        return _Text(f" {symbol} ".join(texts), needs_brackets=True)
    function = operation.dtype.name if operation.kind == "cast" else operation.kind
    return _Text(f"{function}({', '.join(each.text for each in operands)})")


def _statement(nest: Nest, statement: tree.Statement, inlined: dict[str, _Text]) -> Iterator[str]:
    def value(source: Operation | Buffer, bracketed: bool = False) -> str:
        if isinstance(source, Buffer):
            return _place(source)
        text, needs_brackets = inlined.get(source.name, _Text(source.name))
        return f"({text})" if bracketed and needs_brackets else text

    def nested(head: str, body: tree.Block) -> list[str]:
        return [head, *(f"    {line}" for line in _block(nest, body, inlined))]

    match statement:
        case tree.Loop(axis, _, body):
            yield from nested(_heading(nest, axis), body)
        case tree.Store(access):
            note = "  # Past the cache." * (access in nest.streamed)
            yield f"{_element(nest, access)} = {value(nest.by_name[access.value])}{note}"
        case tree.Declare(buffer, Operation() as reduction) if not buffer.name.endswith("_lost"):
            yield f"{buffer.name}{'[:]' * bool(buffer.axes)} = {reduction.identity}"
        case tree.Save(buffer, source):
            yield f"{_place(buffer)} = {value(source)}"
        case tree.Accumulate(reduction, total, factors, lost):
            term = " * ".join(value(each, bracketed=len(factors) > 1) for each in factors)
            if symbol := {"add": "+=", "mul": "*="}.get(lookup(reduction.kind).combiner):
                note = "  # With Kahan's compensation." if lost else ""
                yield f"{_place(total)} {symbol} {term}{note}"
            else:
                yield f"{_place(total)} = {reduction.kind}({_place(total)}, {term})"
        case tree.Combine(reduction, total, axis):
            over = _RANGES.get(axis.role, axis.role)
            yield f"{_place(total)} = {reduction.kind}_of_{over}({_place(total)})"
        case tree.Put(tile):
            yield f"{_place(tile)} = {value(tile.value)}"
        case tree.PutTransposed(corner, square):
            corners = (a.name + ":" * (not a.is_innermost) for a in corner.ranges)
            yield f"{corner.name}[{', '.join(corners)}] = transposed({square.name})"
        case tree.Need(test):
            yield f"is_needed |= any({value(test)})" if test else "is_needed = False"
        case tree.When(is_needed, body):
            yield from nested("if is_needed:" if is_needed else "if not is_needed:", body)
        case tree.Within(own, body):
            yield from _block(own.changed(numbers=nest.numbers), body, inlined)
        case tree.Spread(load):
            yield f"{load.name}_spread = spread_to_lanes({load.name})"
        case tree.Barrier():
            yield "barrier()"
        case tree.OnlyFirst(axes, body):
            who = (f"first_{axis.role}_of({axis.name})" for axis in axes)
            yield from nested(f"if {' and '.join(who)}:", body)
        case tree.Fetch(access, dimension, distance):
            yield f"prefetch({_element(nest, access, **{dimension: distance})})"
        case tree.Comment(text) if len(nest.passes) > 1:
            yield f"# {text}"
        case tree.Streaming(body):
            yield from _block(nest, body, inlined)
        case tree.Verbatim():
            yield f"for task in tasks({nest.tasks}):"
            yield "    ...  # The statements that were given."


def _heading(nest: Nest, axis: Axis) -> str:
    bounds = [axis.outer.name, _stop(nest, axis)] if axis.outer else [_stop(nest, axis)]
    if not axis.is_innermost:
        bounds = [axis.outer.name if axis.outer else "0", bounds[-1], str(nest.value(axis.step))]
    index = axis.name
    if axis.dimension.parts and axis.is_innermost:
        index += f" as ({', '.join(part.name for part in axis.dimension.parts)})"
    is_cut = nest.lengths_inside(axis._replace(steps_back=False)) != {nest.value(axis.step)}
    note = "  # The last one starts early." * (axis.steps_back and is_cut)
    return f"for {index} in {_RANGES.get(axis.role, axis.role)}({', '.join(bounds)}):{note}"


def _stop(nest: Nest, axis: Axis) -> str:
    if axis.outer is None:
        return str(nest.value(axis.dimension.size))
    step = nest.value(axis.outer.step)
    end = f"{axis.outer.name} + {step}"
    whole = _stop(nest, axis.outer)
    if (lengths := nest.lengths_inside(axis.outer)) == {step}:
        return end
    return whole if max(lengths) < step else f"min({end}, {whole})"


def _element(nest: Nest, access: Access, **further: int) -> str:
    """Its indices go from the outermost in memory, so that of `b.T` reads `[j, i]`."""
    order = sorted(access.dimensions, key=lambda name: -abs(nest.stride(access, name)))
    indices = (f"{name} + {further[name]}" if name in further else name for name in order)
    return f"{access.name}[{', '.join(indices) or 0}]"


def _place(place: Buffer | Tile) -> str:
    """By the indices that the slot follows from. A task's part of a row has none but its own."""
    axes = place.axes if isinstance(place, Buffer) else place.ranges
    names = ["this_part" if a.role == "task" and not a.is_kept else a.dimension.name for a in axes]
    return f"{place.name}[{', '.join(dict.fromkeys(names))}]" if axes else place.name
