"""OpenCL for loops, and for where an element lies."""

from __future__ import annotations

from collections.abc import Container

from minifuser.codegen.context import Context, Line, braced
from minifuser.codegen.template import CodeTemplate
from minifuser.loops.axes import LANES, Axis
from minifuser.loops.buffers import Buffer, Tile
from minifuser.loops.operations import Access
from minifuser.loops.tree import Loop
from minifuser.parts import part

_FOR = CodeTemplate("for (long $index = $start; $index < $stop; $index$step)")


def for_loop(index: str, start: str, stop: str, step: str, body: list[Line]) -> list[Line]:
    increment = "++" if step == "1" else f" += {step}"
    return braced(_FOR.format(index=index, start=start, stop=stop, step=increment), body)


def loop_lines(context: Context, loop: Loop, body: list[Line]) -> list[Line]:
    """A serial axis is a `for`. With any other, the index follows from who is running the code."""
    axis, name = loop.axis, loop.axis.name
    start, step = _start(axis), context.number(axis.step)
    body = [*_merged_indices(context, axis), *body]
    if axis.role == "task":
        return [_index(name, position_of([(_share(context, loop), step)])), *body]
    if axis.role == "lanes":
        return [_index(name, start), *_masks(context, axis), *body]

    stop, lines = _stop(context, axis), []
    if axis.outer and axis.fixed_length is None:  # Work it out once, and not at each step.
        stop, lines = f"{name}_stop", [_index(f"{name}_stop", stop)]
    if axis.role == "worker":
        index = position_of([(start, "1")] * bool(axis.outer) + [(_share(context, loop), step)])
        return [*lines, _index(name, index), *braced(f"if ({name} < {stop})", body)]
    if axis.steps_back:
        last = f"{_long(_last_stop(context, axis))} - {step}"
        last = f"max({last}, {_long(start)})" if axis.may_be_short else last
        body = [_index(name, f"min({name}_next, {last})"), *body]
    if axis.role == "unrolled":
        return [*lines, *_unrolled(axis, start, stop, body)]
    if context.lanes == 1 and not (axis.is_kept and any(isinstance(x, Loop) for x in loop.body)):
        # Only the schedule may vectorise. Intel's compiler would reorder a product of floats.
        lines.append(Line("#pragma clang loop vectorize(disable)"))
    return [*lines, *for_loop(_counter(axis), start, stop, step, body)]


def _unrolled(axis: Axis, start: str, stop: str, body: list[Line]) -> list[Line]:
    """The driver must see the count at once. At an edge, there are then some spare steps."""
    counter, number = _counter(axis), f"{axis.name}_number"
    if axis.fixed_length is None and not axis.repeats:
        body = braced(f"if ({counter} < {stop})", body)
    elif axis.repeats and not axis.steps_back:
        body = [_index(axis.name, f"{counter} < {stop} ? {counter} : {start}"), *body]
    index = position_of([(start, "1")] * bool(axis.outer) + [(number, str(axis.step))])
    body = [_index(counter, index), *body]
    return [Line("#pragma unroll"), *for_loop(number, "0", str(axis.most_steps), "1", body)]


def _index(name: str, expression: str) -> Line:
    return Line(f"const long {name} = {expression};")


def _start(axis: Axis) -> str:
    return axis.outer.name if axis.outer else "0"


def _stop(context: Context, axis: Axis) -> str:
    outer = axis.outer
    if outer is None:
        return context.number(axis.dimension.size)
    end = f"{outer.name} + {context.number(outer.step)}"
    if axis.fixed_length is not None:
        return end
    return f"min({end}, {_long(_known_stop(context, outer))})"


def _known_stop(context: Context, axis: Axis) -> str:
    """Inside its loop, where it has been worked out already."""
    return f"{axis.name}_stop" if axis.outer and axis.fixed_length is None else _stop(context, axis)


def _last_stop(context: Context, axis: Axis) -> str:
    """Where a step can be cut short. Blocks of 256 are whole steps of 16, so only the last can."""
    step = axis.step
    while (outer := axis.outer) and not outer.steps_back:
        if isinstance(outer.step, str) or isinstance(step, str) or outer.step % step:
            break
        axis = outer
    return _known_stop(context, axis)


def _long(number: str) -> str:
    """OpenCL has no `min` of a long and an int."""
    return f"{number}L" if number.isdigit() else number


def _counter(axis: Axis) -> str:
    """The variable that goes up by whole steps, also where the index steps back."""
    return f"{axis.name}_next" if axis.steps_back or axis.repeats else axis.name


def _steps(context: Context, axis: Axis) -> str:
    if axis.role == "task":
        return context.number(f"tasks_{axis.name}")
    return str(axis.most_steps) if axis.most_steps else context.number(axis.dimension.size)


def _share(context: Context, loop: Loop) -> str:
    """Which step of the axis this task or worker has. Several axes are its number's digits."""
    at = loop.alike.index(loop.axis)
    text = " / ".join([loop.axis.role, *(_steps(context, each) for each in loop.alike[at + 1 :])])
    return f"{text} % {_steps(context, loop.axis)}" if at else text


def _merged_indices(context: Context, axis: Axis) -> list[Line]:
    """The indices of merged dimensions are the digits of theirs."""
    parts, lines = axis.dimension.parts if axis.is_innermost else (), []
    for at, each in enumerate(parts):
        text = " / ".join([axis.name, *(context.number(inner.size) for inner in parts[at + 1 :])])
        lines.append(_index(each.name, f"{text} % {context.number(each.size)}" if at else text))
    return lines


def _masks(context: Context, axis: Axis) -> list[Line]:
    """How many lanes are in use, and how many of the first were done in the step before."""
    lines = []
    if axis.fixed_length is None:
        count = _stop(context, axis) + (f" - {axis.outer.name}" if axis.outer else "")
        lines.append(Line(f"const int lanes = {count};"))
    if axis.outer and has_done_lanes(context):
        lines.append(Line(f"const int done = {_counter(axis.outer)} - {axis.name};"))
    return lines


def has_done_lanes(context: Context) -> bool:
    """Whether the last vector steps back over elements that must not be done twice."""
    axis = context.nest.bound_to("lanes")[0]
    steps_back = axis.outer is not None and axis.outer.steps_back
    return steps_back and (context.nest.is_in_place or not axis.is_kept)


@part("strided_indexing")
def position_of(steps: list[tuple[str, str]]) -> str:
    """C for the position of an element, from each loop's index and the array's stride along it."""
    terms = [
        index if stride == "1" else f"{index} * {stride}"
        for index, stride in steps
        if stride != "0"
    ]
    return " + ".join(terms) or "0"


def position(context: Context, access: Access, along: Container[str] | None = None) -> str:
    """With `along`, the index of every other dimension counts as 0."""
    start = [(context.number(access.start), "1")] if access.start else []
    strides = (each for each in access.strides if along is None or each[0] in along)
    return position_of(start + [(index, context.number(stride)) for index, stride in strides])


def slot(context: Context, buffer: Buffer) -> str:
    """The buffer's variable, or its element for this step of each of its axes."""
    text = ""
    for axis in buffer.axes:
        digit = f"({_counter(axis)} - {axis.outer.name})" if axis.outer else _counter(axis)
        digit += "" if axis.step == 1 else f" / {context.number(axis.step)}"
        digit = f"{axis.name}_number" if axis.in_tile else digit
        before = f"({text})" if " + " in text else text
        text = f"{before} * {_steps(context, axis)} + {digit}" if text else digit
    return f"{buffer.name}[{text}]" if buffer.axes else buffer.name


def vector_address(context: Context, access: Access) -> str:
    """That of its first lane. If the lanes span short rows, `v` counts the vectors of those."""
    return first_row(context, access) + f" + v * {LANES}" * bool(context.short_axes)


def first_row(context: Context, access: Access) -> str:
    others = set(access.dimensions) - {axis.name for axis in context.short_axes}
    return f"{access.array} + {position(context, access, others)}"


def tile_position(tile: Tile) -> str:
    indices = (f"({a.name} - {a.outer.name})" if a.outer else a.name for a in tile.ranges)
    return position_of(list(zip(indices, map(str, tile.strides), strict=True)))
